/* musl, which is its own loader, and its malloc from 1.2.1 on.
 *
 * That has one lock for all threads, which it takes and frees by direct calls of the hidden
 * __lock() and __unlock(). The linker scatters its functions, and nothing says where they end. So
 * all of libc's calls of those two are pointed at hooks, which have their own copy of the small
 * futex protocol for that lock, and pass any other on. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/record/record.h"

extern struct r_debug *_dl_debug_addr __attribute__((weak));

enum {
    /* The lock's sign bit says that it is held, and the rest counts its holder and its sleepers. */
    LOCK_HOLDER = INT_MIN + 1,
    LOCK_RETRIES = 10,

    OWN_MAPPING_BYTES = 131052, /* a block of this size always gets a new one */
    CALLS_BETWEEN_CHECKS = 1024,

    SMALL_STACK_BYTES = 16 << 10,
    ATTRIBUTES_BYTES = 56, /* of a pthread_attr_t */
};

static const struct allocator *musl;
static int hook_error;
static atomic_int *malloc_lock;

static struct {
    void (*lock)(atomic_int *), (*unlock)(atomic_int *);
    __typeof__(free) *free;
    __typeof__(calloc) *calloc;
    __typeof__(memset) *memset;
    __typeof__(mmap) *mmap;
    __typeof__(pthread_create) *create, *next_create;
    __typeof__(pthread_getattr_np) *get_attributes;
    __typeof__(pthread_attr_getstack) *get_stack;
    __typeof__(pthread_attr_getstacksize) *get_stack_size;
    __typeof__(pthread_attr_setstacksize) *set_stack_size;
} own;

static bool try_lock(atomic_int *lock, int *seen, int holder)
{
    return atomic_compare_exchange_strong(lock, seen, *seen + holder);
}

static NOINLINE void wait_for(atomic_int *lock, int seen)
{
    struct wait wait;
    bool has_lock = false;

    wait_begin(&wait, lock, musl, ticks_now());
    record_make_room();
    /* Each attempt expects that the holder has left. */
    for (unsigned i = 0; i < LOCK_RETRIES && !has_lock; i++) {
        seen -= seen < 0 ? LOCK_HOLDER : 0;
        has_lock = try_lock(lock, &seen, LOCK_HOLDER);
        if (!has_lock)
            wait_spin(&wait);
    }
    if (!has_lock)
        seen = atomic_fetch_add(lock, 1) + 1;
    while (!has_lock) {
        if (seen < 0) {
            wait_sleep_on(&wait, lock, seen);
            seen = atomic_load_explicit(lock, memory_order_relaxed);
            /* A holder that is still there keeps the charge for this wait. */
            if (seen >= 0 || !wait.queued_weight)
                wait_wake(&wait);
        }
        has_lock = seen >= 0 && try_lock(lock, &seen, INT_MIN);
    }
    wait_end(&wait, ticks_now());
}

static void hooked_lock(atomic_int *lock)
{
    atomic_int unshared = 0;
    int seen = 0;

    if (lock != malloc_lock) {
        own.lock(lock);
        return;
    }
    /* Only the real function notices that the other threads have ended, and turns locking off. */
    if (unlikely(call.allocations % CALLS_BETWEEN_CHECKS == CALLS_BETWEEN_CHECKS - 1))
        own.lock(&unshared);
    while (unlikely(!try_lock(lock, &seen, LOCK_HOLDER))) {
        if (seen < 0) {
            wait_for(lock, seen);
            return;
        }
    }
}

static void hooked_unlock(atomic_int *lock)
{
    if (lock != malloc_lock) {
        if (!malloc_lock && !hook_error)
            malloc_lock = lock; /* see watch_always() */
        own.unlock(lock);
        return;
    }
    /* A process with one thread unlocks what it has not locked. */
    if (atomic_load_explicit(lock, memory_order_relaxed) >= 0)
        return;
    if (unlikely(atomic_fetch_sub(lock, LOCK_HOLDER) != LOCK_HOLDER))
        unlock_and_wake_one(lock);
    else
        unlock_without_wake(lock);
    if (record_is_left_to_probe())
        record_here();
}

static struct range code_of(const char *function)
{
    const ElfW(Sym) *symbol = object_symbol(libc_object(), function);
    uintptr_t start = (uintptr_t)libc_symbol(function);
    return (struct range){start, symbol ? start + symbol->st_size : 0};
}

/* setlogmask() calls these two and nothing else. The second then shows whether it is the protocol
 * that we know, on a lock of our own that seems to have a sleeper. */
static bool find_lock_functions(void)
{
    struct range code = code_of("setlogmask"), text = object_text(libc_object());
    uintptr_t callees[3] = {0};
    atomic_int lock[2] = {LOCK_HOLDER + 1};

    for (size_t count = 0; count < LENGTH(callees) &&
                           (code.start = arch_next_call(code.start, code.end, &callees[count]));
         code.start++) {
        if (range_has(text, callees[count]) && !range_has(code, callees[count]))
            count++;
        else
            callees[count] = 0;
    }
    if (!callees[1] || callees[2] || callees[0] == callees[1])
        return false;
    own.lock = (void *)callees[0];
    own.unlock = (void *)callees[1];
    own.unlock(lock);
    return lock[0] == 1;
}

static void describe(const struct allocator *allocator, struct capture_lock *lock)
{
    (void)allocator;
    lock_set_name(lock, 0, 0, "malloc lock");
}

static void *refuse_alignment(size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    errno = ENOMEM;
    return NULL;
}

/* musl's aligned_alloc() fails if malloc() has been replaced and it has not, as the block would go
 * to the wrong free(). Our wrapper would make it think that both were. */
static void keep_alignment_guard(void)
{
    for (struct object object = {0}; object_next(&object) && !object_is_libc(&object);)
        if (!object_is_heapjam(&object) && object_find(&object, "malloc") &&
            libc_contains((uintptr_t)real.aligned_alloc))
            real.aligned_alloc = refuse_alignment;
}

/* A stack may have as little as 2 KiB, which is less than recording needs. Returns `attributes`, or
 * a copy of them in `larger`. */
static const pthread_attr_t *with_room(const pthread_attr_t *attributes, pthread_attr_t *larger)
{
    void *given;
    size_t bytes;

    /* thrd_create() passes -1. */
    if (!attributes || (intptr_t)attributes == -1 ||
        own.get_stack(attributes, &given, &bytes) == 0 ||
        own.get_stack_size(attributes, &bytes) != 0 || bytes >= SMALL_STACK_BYTES)
        return attributes;
    own.set_stack_size(memcpy(larger, attributes, ATTRIBUTES_BYTES), bytes + SMALL_STACK_BYTES);
    return larger;
}

static int create_for_host(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*routine)(void *), void *argument)
{
    return own.next_create(thread, with_room(attributes, &(pthread_attr_t){0}), routine, argument);
}

/* For timers and the like, whose threads run the host's functions. */
static int create_for_libc(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*routine)(void *), void *argument)
{
    return own.create(thread, with_room(attributes, &(pthread_attr_t){0}), routine, argument);
}

static void watch_always(struct allocator *allocator)
{
    keep_alignment_guard();
    musl = allocator;
    allocator->describe = describe;
    hook_error = -ENOEXEC;
    if (!find_lock_functions())
        return;
    struct call_redirection calls[] = {
        {own.lock, hooked_lock}, {own.unlock, hooked_unlock}, {own.create, create_for_libc}};
    int called = call_sites_redirect(&allocator->object, allocator->code, calls, LENGTH(calls));
    hook_error = called < 0 ? called : 0;
    /* This shows the hooks which lock is malloc's. */
    ((void (*)(void *))libc_symbol("free"))(((void *(*)(size_t))libc_symbol("malloc"))(1));
    if (!hook_error && !malloc_lock)
        hook_error = -ENOEXEC;
}

static size_t block_size(void *block)
{
    return real.malloc_usable_size(block);
}

/* By the time that free() takes the lock, it has erased the block's header. */
static void measure_and_free(void *block)
{
    if (block && session.collector)
        wait_measure_block();
    own.free(block);
}

static bool is_zero_page(const void *page)
{
    const uint64_t __attribute__((may_alias)) *words = page;

    for (size_t i = 0; i < PAGE_BYTES / sizeof *words; i += 2)
        if (words[i] | words[i + 1])
            return false;
    return true;
}

/* Writing to a page that is still zero would make it resident. */
static void clear_used_pages(char *block, size_t bytes)
{
    for (size_t step; bytes; block += step, bytes -= step) {
        step = PAGE_BYTES - (uintptr_t)block % PAGE_BYTES;
        step = step < bytes ? step : bytes;
        if (step < PAGE_BYTES || !is_zero_page(block))
            own.memset(block, 0, step);
    }
}

/* musl's calloc() calls our malloc(), and, as that is not its own, reads every page even of a block
 * that has just been mapped. */
static void *allocate_and_clear(size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        return own.calloc(count, size);
    char *block = real.malloc(bytes);
    if (block && bytes < OWN_MAPPING_BYTES && !kernel_calls_have_just_mapped(block))
        clear_used_pages(block, bytes);
    return block;
}

/* The malloc before 1.2.1 rounds sizes up, and maps blocks by other rules. */
static bool has_exact_sizes(void)
{
    void *block = real.malloc(1);
    bool is_exact = block && real.malloc_usable_size(block) == 1;

    real.free(block);
    return is_exact;
}

static void attach(struct allocator *allocator)
{
    static const char *const inner_calls[] = {"aligned_alloc", "memalign"};

    if (hook_error)
        allocator_note_hook_failure(allocator, hook_error);
    if (!wrapped_allocator.is_direct || !libc_contains((uintptr_t)real.free) ||
        !libc_contains((uintptr_t)real.calloc) || !has_exact_sizes())
        return;
    own.free = real.free;
    own.calloc = real.calloc;
    own.memset = libc_symbol("memset");
    real.free = measure_and_free;
    real.calloc = allocate_and_clear;
    /* Only the other allocation functions call these, and the wrappers would nest. */
    for (size_t i = 0; i < LENGTH(inner_calls); i++)
        if (libc_contains((uintptr_t)real.aligned_alloc) && libc_contains((uintptr_t)real.memalign))
            redirect_import(libc_object(), inner_calls[i], libc_symbol(inner_calls[i]));
}

static const struct probe probe = {
    .name = "musl",
    .attach = attach,
    .watch_always = watch_always,
    .block_size = block_size,
    .is_scattered = true,
};

static struct r_debug *find_loader(void)
{
    return &_dl_debug_addr ? _dl_debug_addr : NULL;
}

static void (*before_any_thread)(void);

static void *map_stack(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    libc_note_thread();
    before_any_thread();
    return own.mmap(at, bytes, protection, flags, fd, offset);
}

/* libc and jemalloc go past our pthread_create(). The real one maps each thread's stack. */
static void watch_threads(void (*before_thread)(void))
{
    libc_use_own_thread_flag();
    before_any_thread = before_thread;
    own.mmap = libc_symbol("mmap");
    own.get_attributes = libc_symbol("pthread_getattr_np");
    own.get_stack = libc_symbol("pthread_attr_getstack");
    own.get_stack_size = libc_symbol("pthread_attr_getstacksize");
    own.set_stack_size = libc_symbol("pthread_attr_setstacksize");
    own.create = libc_symbol("pthread_create");
    own.next_create = real.pthread_create;
    real.pthread_create = create_for_host;
    call_sites_redirect(libc_object(), code_of("pthread_create"),
                        &(struct call_redirection){own.mmap, map_stack}, 1);
}

/* For any thread but the main one, these only read its descriptor. */
static uintptr_t stack_end(void)
{
    pthread_attr_t attributes;
    void *start = NULL;
    size_t bytes = 0;

    own.get_attributes(pthread_self(), &attributes);
    own.get_stack(&attributes, &start, &bytes);
    return (uintptr_t)start + bytes;
}

/* The kernel puts it before the arguments, and those before the environment. */
static const size_t *argument_count(void)
{
    const size_t *word = (const size_t *)environ;

    /* The environment may have been replaced by one that is not on the stack. */
    if (!range_has((struct range){ARCH_CALLER_SP(), getauxval(AT_RANDOM)}, (uintptr_t)word) ||
        !libc_is_main_thread() || *--word)
        return NULL;
    for (size_t count = 0; *--word != count; count++)
        if (*word < PAGE_BYTES)
            return NULL;
    return word;
}

static const char *error_text(int number)
{
    return strerror(number);
}

const struct libc musl_libc = {
    .mark = "_dl_debug_addr",
    .loader = find_loader,
    .probe = &probe,
    .phnum_distance = sizeof(void *),
    .lacks_unwind_tables = true,
    .lock_word = 1,
    .sleepers_word = 2,
    .at_fork = "pthread_atfork",
    .at_quick_exit = "at_quick_exit",
    .threads_mark = "_dl_debug_addr",
    .watch_threads = watch_threads,
    .stack_end = stack_end,
    .argument_count = argument_count,
    .error_text = error_text,
};
