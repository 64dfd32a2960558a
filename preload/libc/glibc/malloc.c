/* glibc. A busy lock leads to one direct call of __lll_lock_wait_private(), and an unlock that may
 * have waiters to __lll_lock_wake_private(). Neither can be interposed, so each is overwritten with
 * a jump to our own copy of the small futex protocol. Some versions have no wake function. */
#include "preload/libc/glibc/glibc.h"

#include <errno.h>
#include <string.h>

#include "collector/common/glibc_malloc.h"
#include "preload/libc/libc.h"

enum {
    LOCK_FREE = 0,
    LOCK_CONTENDED = 2,

    /* malloc.c's static functions take 15 KiB before malloc(); the nearest other libc function that
     * takes such a lock is 29 KiB away. malloc_info() is malloc.c's last function. */
    CODE_BEFORE_MALLOC = 20 << 10,
    CODE_AFTER_MALLOC = 10 << 10,
    NEIGHBOUR_DISTANCE_MAX = 32 << 10,

    BLOCK_SLACK = 8,
    CHUNK_FLAGS = 7,
};

static const struct allocator *glibc;
static uintptr_t main_arena, next_offset;
static int hook_error;
static bool sees_wakes;

static bool is_secondary_arena(uintptr_t lock)
{
    return arena_may_be_secondary(lock) && *(const uintptr_t *)arena_heap(lock) == lock;
}

static bool lock_is_allocators(uintptr_t lock, uintptr_t caller)
{
    /* An arena starts with its lock. */
    if (lock == main_arena || is_secondary_arena(lock))
        return true;
    /* That leaves the locks of the arena lists. stdio, random() and NSS come here too. */
    return range_has(glibc->object.extent, lock) && range_has(glibc->code, caller);
}

/* A new arena goes into the ring just after the main one, so the number of steps from an
 * arena on to the main one is its number in order of creation. */
static void describe(const struct allocator *allocator, struct capture_lock *lock)
{
    unsigned number = 0;

    (void)allocator;
    if (!main_arena || (lock->address != main_arena && !is_secondary_arena(lock->address)))
        return;
    for (uintptr_t arena = lock->address; arena != main_arena; number++) {
        arena = *(const uintptr_t *)(arena + next_offset);
        if (!arena || number == ARENA_HOPS_MAX)
            return;
    }
    lock_set_name(lock, number + 1, 0, number ? "arena %u" : "main arena", number);
}

static bool is_contended(const atomic_int *lock)
{
    return atomic_load_explicit(lock, memory_order_relaxed) == LOCK_CONTENDED;
}

static NOINLINE void note_holders_unseen(void)
{
    static atomic_bool is_noted;

    if (!is_noted && !atomic_exchange(&is_noted, true))
        session_remark("Lock holders are unseen, because this glibc releases its locks in no "
                       "function that heapjam knows. Every wait is counted, but a long hold or a "
                       "lack of CPUs would go unnoticed as the cause. A preloaded jemalloc shows "
                       "its holders.");
}

/* As glibc does, it reads the lock before the first exchange. */
static ALWAYS_INLINE void wait_from(atomic_int *lock, uintptr_t caller)
{
    bool is_held = is_contended(lock);
    struct wait wait = {0};

    if (lock_is_allocators((uintptr_t)lock, caller)) {
        if (!sees_wakes)
            note_holders_unseen();
        wait_begin(&wait, lock, glibc, ticks_now());
        wait_measure_block();
        record_make_room();
    }
    while (is_held ||
           atomic_exchange_explicit(lock, LOCK_CONTENDED, memory_order_acquire) != LOCK_FREE) {
        wait_sleep_on(&wait, lock, LOCK_CONTENDED);
        /* A wait leaves the lock's queue before it can get the lock, but not after a mere signal or
         * timeout, which would lose the charge of a holder that is still there. */
        is_held = wait.queued_weight && is_contended(lock);
        if (!is_held)
            wait_wake(&wait);
    }
    if (!wait.lock)
        return;
    /* The report would otherwise say that its holders are estimated. */
    if (!sees_wakes)
        wait.weight = 1;
    wait_end(&wait, ticks_now());
    /* It lengthens this hold, but nothing of ours will run when that ends. */
    if (!sees_wakes && record_is_left_to_probe())
        record_here();
}

static void hooked_wait(atomic_int *lock)
{
    wait_from(lock, (uintptr_t)__builtin_return_address(0));
}

static void hooked_wake(atomic_int *lock)
{
    unlock_and_wake_one(lock);
    /* A thread that waited has marked the lock as contended, so its own unlock always
     * comes here. */
    if (record_is_left_to_probe())
        record_here();
}

static bool is_readable_arena(uintptr_t arena)
{
    return arena_may_be_secondary(arena) && os_is_readable(arena_heap(arena)) &&
           is_secondary_arena(arena);
}

/* Whether a word is the link of an arena that starts so far before it. The links form a ring. */
static bool starts_ring(const uintptr_t *link, uintptr_t offset)
{
    uintptr_t first = (uintptr_t)link - offset, arena = *link;

    for (unsigned hops = 0; arena != first && hops < ARENA_HOPS_MAX; hops++) {
        if (!is_readable_arena(arena))
            return false;
        arena = *(const uintptr_t *)(arena + offset);
    }
    return arena == first;
}

static void find_main_arena(const struct object *libc)
{
    uintptr_t in_data = (uintptr_t)object_find(libc, "_IO_2_1_stdin_");
    const ElfW(Phdr) *segment = object_segment(libc, PT_LOAD, in_data);
    if (!segment)
        return;

    const uintptr_t *end = (const uintptr_t *)(libc->bias + segment->p_vaddr + segment->p_filesz);
    for (const uintptr_t *word = (const uintptr_t *)(in_data - in_data % PAGE_BYTES); word < end;
         word++) {
        bool may_be_link = (uintptr_t)word - *word - ARENA_NEXT_OFFSET_MIN <=
                               ARENA_NEXT_OFFSET_MAX - ARENA_NEXT_OFFSET_MIN ||
                           (*word > ARENA_HEAP_ALIGNMENT && is_readable_arena(*word));
        for (uintptr_t offset = ARENA_NEXT_OFFSET_MIN;
             may_be_link && offset <= ARENA_NEXT_OFFSET_MAX; offset += sizeof *word) {
            if (starts_ring(word, offset)) {
                next_offset = offset;
                main_arena = (uintptr_t)word - offset;
                return;
            }
        }
    }
}

/* Finding the functions in which glibc waits for one of its private locks, and wakes a waiter.
 *
 * From glibc 2.34 both are exported. Before that they are hidden, and are looked for among the
 * functions that malloc_trim() calls, which does little but lock and unlock each arena. */

enum lock_function {
    LOCK_WAIT,
    LOCK_WAKE,
    LOCK_FUNCTIONS,
};

enum {
    FUNCTION_MAX_BYTES = 192
};

static const char *const names[LOCK_FUNCTIONS] = {
    [LOCK_WAIT] = "__lll_lock_wait_private",
    [LOCK_WAKE] = "__lll_lock_wake_private",
};

/* NULL unless the code is that function. */
static void *stand_in_for(enum lock_function kind, const void *code)
{
    if (!glibc_is_at_least(glibc_locks_in_c))
        return kind == LOCK_WAIT ? glibc_adapt_futex_wait(code, wait_from)
                                 : glibc_adapt_futex_wake(code, hooked_wake);
    if (kind == LOCK_WAIT)
        return glibc_is_futex_wait(code) ? hooked_wait : NULL;
    return glibc_is_futex_wake(code) ? hooked_wake : NULL;
}

static bool starts_small_function(const struct object *libc, uintptr_t address)
{
    if (!range_has(object_text(libc), address))
        return false;
    struct range function = object_function_at(libc, address);
    size_t bytes = function.end - function.start;
    return function.start == address && bytes > JUMP_MAX_BYTES && bytes <= FUNCTION_MAX_BYTES;
}

/* NULL unless exactly one fits. */
static const void *find_hidden(const struct object *libc, enum lock_function kind)
{
    struct range code = object_function_at(libc, (uintptr_t)object_find(libc, "malloc_trim"));
    uintptr_t found = 0;

    for (uintptr_t callee; (code.start = arch_next_call(code.start, code.end, &callee));
         code.start++) {
        if (callee == found || !starts_small_function(libc, callee) ||
            !stand_in_for(kind, (const void *)callee))
            continue;
        if (found)
            return NULL;
        found = callee;
    }
    return (const void *)found;
}

/* Fills in each function, and what is to take its place. Returns how many there are: none if the
 * wait is not recognised, and one if only the wake isn't. */
static size_t find_lock_functions(const struct object *libc,
                                  struct call_redirection found[LOCK_FUNCTIONS])
{
    for (enum lock_function kind = 0; kind < LOCK_FUNCTIONS; kind++) {
        const void *function = object_find(libc, names[kind]);
        if (!function)
            function = find_hidden(libc, kind);
        void *stand_in = function ? stand_in_for(kind, function) : NULL;
        if (!stand_in)
            return kind;
        found[kind] = (struct call_redirection){function, stand_in};
    }
    return LOCK_FUNCTIONS;
}

static int hook_locks(const struct object *libc)
{
    struct call_redirection calls[LOCK_FUNCTIONS];
    size_t count = find_lock_functions(libc, calls);
    int error = 0;

    if (!count)
        return -ENOEXEC;
    sees_wakes = count == LOCK_FUNCTIONS;
    find_main_arena(libc);

    /* A running thread may be within the first bytes of those, so their callers are changed. */
    if (patches_are_live()) {
        int called = call_sites_redirect(libc, glibc->code, calls, count);
        return called < 0 ? called : (size_t)called == count ? 0 : -ENOEXEC;
    }
    for (size_t i = 0; i < count && !error; i++)
        error = redirect_code(libc, (void *)calls[i].function, calls[i].target);
    return error;
}

static struct range malloc_code(const struct object *libc)
{
    uintptr_t entry = (uintptr_t)object_find(libc, "malloc");
    struct range code = {entry - CODE_BEFORE_MALLOC, entry + CODE_AFTER_MALLOC};

    /* Before 2.34 the fork handlers' lock is nearer than that. This function lies between. */
    uintptr_t neighbour = (uintptr_t)object_find(libc, "thrd_yield");
    if (!glibc_is_at_least("2.34") && entry - neighbour < NEIGHBOUR_DISTANCE_MAX)
        code.start = neighbour;
    return code;
}

static void watch_always(struct allocator *allocator)
{
    struct text version = TEXT_IN(allocator->facts.version);

    glibc = allocator;
    text_add(&version, "%s", glibc_version());
    allocator->facts.class_slack = BLOCK_SLACK;
    allocator->code = malloc_code(&allocator->object);
    allocator->describe = describe;
    hook_error = hook_locks(&allocator->object);
}

/* From the word that free() itself has just read. malloc_usable_size() goes on to the next block's
 * header, which may be unmapped once this block is freed or damaged. */
static size_t block_size(void *block)
{
    size_t chunk_bytes = ((const size_t *)block)[-1] & ~(size_t)CHUNK_FLAGS;
    return chunk_bytes > BLOCK_SLACK ? chunk_bytes - BLOCK_SLACK : 0;
}

/* glibc unmaps the whole of a secondary heap, whose header says how much of it is in use. */
static size_t bytes_in_use(const void *at, size_t bytes)
{
    const struct {
        const void *arena, *previous; /* a mapped block starts with 0 instead */
        size_t bytes;
    } *heap = at;

    if (bytes != GLIBC_HEAP_BYTES || (uintptr_t)at % GLIBC_HEAP_BYTES ||
        !os_is_readable((uintptr_t)at))
        return bytes;
    return heap->arena ? smaller(heap->bytes, bytes) : bytes;
}

static void attach(struct allocator *allocator)
{
    if (hook_error)
        allocator_note_hook_failure(allocator, hook_error);
}

const struct probe glibc_probe = {
    .name = "glibc",
    .bytes_in_use = bytes_in_use,
    .allows_deferred_frees = true,
    .attach = attach,
    .watch_always = watch_always,
    .configure = glibc_configure,
    .query = glibc_query,
    .block_size = block_size,
    .on_mallopt = glibc_on_mallopt,
};
