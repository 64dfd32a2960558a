/* Hooks the allocators' system calls.
 *
 * libc's functions are left as they are, so the host's own calls pass no hook, and other tools can
 * hook them too. */
#include "preload/probes/probes.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/libc/libc.h"

/* What the hooks stand in for: the function that an import gets, or an allocator's own. */
static void *imported[KERNEL_CALLS];
static void *own[CAPTURE_ALLOCATORS][KERNEL_CALLS];
static void *imported_mmap64;
static const struct allocator *in_libc;

/* The thread's last system call made this mapping, or only cut pieces off it. */
static THREAD_LOCAL struct fresh_mapping {
    uintptr_t start;
    uint32_t pages;
    uint32_t call_number;
} fresh;

static uint32_t call_number(void)
{
    return (uint32_t)(call.allocations + call.frees);
}

struct caller {
    const struct allocator *allocator; /* NULL if it is the host */
    void *function;                    /* that it would have called */
};

static struct caller caller_at(const void *return_address, enum kernel_call kind)
{
    uintptr_t site = (uintptr_t)return_address;
    const struct allocator *allocator = allocator_at(site);

    /* A function that one of our wrappers called has ended in a jump. */
    if (!allocator && call.state && allocators[0].code.end && memory_is_own(site))
        allocator = &allocators[0];
    void *function = allocator ? own[allocator->index][kind] : NULL;
    return (struct caller){allocator, function ? function : imported[kind]};
}

#define CALLER(kind) caller_at(__builtin_return_address(0), kind)

/* Its return address is no guide: free() ends in a jump to munmap(). */
static struct caller libc_caller(enum kernel_call kind)
{
    bool is_own = !in_libc->probe->is_scattered || (call.state && in_libc == allocators);
    return (struct caller){is_own ? in_libc : NULL, own[in_libc->index][kind]};
}

#define FUNCTION(caller, name) ((__typeof__(name) *)(caller).function)

static void end(const struct kernel_timer *timer, size_t returned_bytes)
{
    if (!timer->allocator)
        return;
    fresh.pages = 0;
    kernel_call_end(timer, returned_bytes);
}

static void *watch_mmap(struct caller caller, void *at, size_t bytes, int protection, int flags,
                        int fd, off_t offset)
{
    struct kernel_timer timer = kernel_call_begin(caller.allocator, KERNEL_MMAP);
    void *mapped = FUNCTION(caller, mmap)(at, bytes, protection, flags, fd, offset);
    bool has_failed = mapped == MAP_FAILED;

    end(&timer, !has_failed && flags & MAP_FIXED && protection == PROT_NONE ? bytes : 0);
    if (has_failed && in_libc && caller.allocator == in_libc && protection == PROT_NONE &&
        session.collector)
        session_process()->failed_heaps++;
    if (caller.allocator && !has_failed)
        fresh = (struct fresh_mapping){(uintptr_t)mapped,
                                       (uint32_t)(page_end(bytes) / page_bytes()), call_number()};
    return mapped;
}

bool kernel_calls_have_just_mapped(const void *block)
{
    return (uintptr_t)block - fresh.start < (size_t)fresh.pages * page_bytes() &&
           fresh.call_number == call_number();
}

/* To align a new mapping, an allocator cuts pieces off it, or drops it and asks for a
 * larger one. */
static bool only_aligns(uintptr_t at, size_t bytes)
{
    size_t fresh_bytes = (size_t)fresh.pages * page_bytes();

    return at - fresh.start < fresh_bytes &&
           (page_end(bytes) < fresh_bytes || (call.state && fresh.call_number == call_number()));
}

/* What is left is the block itself, and unmapping that later does release it. */
static void cut_from_fresh(uintptr_t at, size_t bytes)
{
    uintptr_t cut_end = at + page_end(bytes);
    uintptr_t fresh_end = fresh.start + (size_t)fresh.pages * page_bytes();

    if (at == fresh.start)
        fresh.start = cut_end;
    else if (cut_end >= fresh_end)
        fresh_end = at;
    fresh.pages = (uint32_t)(saturated_difference(fresh_end, fresh.start) / page_bytes());
}

static int watch_munmap(struct caller caller, void *at, size_t bytes)
{
    bool aligns = only_aligns((uintptr_t)at, bytes);
    bool has_heaps = in_libc && caller.allocator == in_libc && in_libc->probe->bytes_in_use;
    size_t used_bytes = has_heaps ? in_libc->probe->bytes_in_use(at, bytes) : bytes;
    struct kernel_timer timer = kernel_call_begin(caller.allocator, KERNEL_MUNMAP);
    int result = FUNCTION(caller, munmap)(at, bytes);

    if (aligns) {
        cut_from_fresh((uintptr_t)at, bytes);
        kernel_call_end(&timer, 0);
    } else {
        end(&timer, result ? 0 : used_bytes);
    }
    return result;
}

/* The last argument is optional, and passing on an unused one does no harm. */
static void *watch_mremap(struct caller caller, void *at, size_t old_bytes, size_t bytes, int flags,
                          void *target)
{
    struct kernel_timer timer = kernel_call_begin(caller.allocator, KERNEL_MREMAP);
    void *moved = FUNCTION(caller, mremap)(at, old_bytes, bytes, flags, target);

    end(&timer, moved == MAP_FAILED ? 0 : saturated_difference(old_bytes, bytes));
    return moved;
}

static int watch_madvise(struct caller caller, void *at, size_t bytes, int advice)
{
    struct kernel_timer timer = kernel_call_begin(caller.allocator, KERNEL_MADVISE);
    int result = FUNCTION(caller, madvise)(at, bytes, advice);

    end(&timer, !result && (advice == MADV_DONTNEED || advice == MADV_FREE) ? bytes : 0);
    return result;
}

static int watch_mprotect(struct caller caller, void *at, size_t bytes, int protection)
{
    struct kernel_timer timer = kernel_call_begin(caller.allocator, KERNEL_MPROTECT);
    int result = FUNCTION(caller, mprotect)(at, bytes, protection);

    end(&timer, 0);
    return result;
}

static void *watch_sbrk(struct caller caller, intptr_t change)
{
    /* With no change it makes no system call. */
    struct kernel_timer timer = kernel_call_begin(change ? caller.allocator : NULL, KERNEL_BRK);
    void *before = FUNCTION(caller, sbrk)(change);

    end(&timer, change < 0 && before != MAP_FAILED ? -(size_t)change : 0);
    return before;
}

/* Defines hooked_NAME() for an import or a direct call, and libc_NAME() for libc's own calls. */
#define DEFINE_HOOKS(type, name, kind, parameters, ...)                                            \
    static type hooked_##name parameters                                                           \
    {                                                                                              \
        return watch_##name(CALLER(kind), __VA_ARGS__);                                            \
    }                                                                                              \
    static type libc_##name parameters                                                             \
    {                                                                                              \
        return watch_##name(libc_caller(kind), __VA_ARGS__);                                       \
    }

DEFINE_HOOKS(void *, mmap, KERNEL_MMAP,
             (void *at, size_t bytes, int protection, int flags, int fd, off_t offset), at, bytes,
             protection, flags, fd, offset)
DEFINE_HOOKS(int, munmap, KERNEL_MUNMAP, (void *at, size_t bytes), at, bytes)
DEFINE_HOOKS(void *, mremap, KERNEL_MREMAP,
             (void *at, size_t old_bytes, size_t bytes, int flags, void *target), at, old_bytes,
             bytes, flags, target)
DEFINE_HOOKS(int, madvise, KERNEL_MADVISE, (void *at, size_t bytes, int advice), at, bytes, advice)
DEFINE_HOOKS(int, mprotect, KERNEL_MPROTECT, (void *at, size_t bytes, int protection), at, bytes,
             protection)
DEFINE_HOOKS(void *, sbrk, KERNEL_BRK, (intptr_t change), change)

/* A library may interpose one of the two names and not the other. */
static void *hooked_mmap64(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    struct caller caller = {CALLER(KERNEL_MMAP).allocator, imported_mmap64};
    return watch_mmap(caller, at, bytes, protection, flags, fd, offset);
}

static const struct {
    const char *name;
    void *hook, *libc_hook;
} functions[KERNEL_CALLS] = {
    [KERNEL_MMAP] = {"mmap", hooked_mmap, libc_mmap},
    [KERNEL_MUNMAP] = {"munmap", hooked_munmap, libc_munmap},
    [KERNEL_MREMAP] = {"mremap", hooked_mremap, libc_mremap},
    [KERNEL_MADVISE] = {"madvise", hooked_madvise, libc_madvise},
    [KERNEL_MPROTECT] = {"mprotect", hooked_mprotect, libc_mprotect},
    [KERNEL_BRK] = {"sbrk", hooked_sbrk, libc_sbrk},
};

/* Returns 0 or -errno, as redirect_import() does. */
static int hook_import(const struct object *object, const char *name, void *hook, void **original)
{
    if (!*original)
        *original = objects_find(name, NULL, NULL);
    return redirect_import(object, name, hook);
}

static bool hook_libc(const struct allocator *allocator)
{
    struct call_redirection direct[KERNEL_CALLS];

    in_libc = allocator;
    for (enum kernel_call kind = 0; kind < KERNEL_CALLS; kind++) {
        own[in_libc->index][kind] = object_find(&in_libc->object, functions[kind].name);
        direct[kind] =
            (struct call_redirection){own[in_libc->index][kind], functions[kind].libc_hook};
    }
    int called = call_sites_redirect(&in_libc->object, in_libc->code, direct, KERNEL_CALLS);
    /* Otherwise malloc calls them all, so one that is missing lies outside the code we know. */
    return allocator->probe->is_scattered ? called > 0 : called == KERNEL_CALLS;
}

static bool hook_other(const struct allocator *allocator)
{
    const struct object *object = &allocator->object;
    struct call_redirection direct[KERNEL_CALLS];
    size_t direct_count = 0;
    bool has_hooks = hook_import(object, "mmap64", hooked_mmap64, &imported_mmap64) == 0;
    bool calls_own_directly = true;

    for (enum kernel_call kind = 0; kind < KERNEL_CALLS; kind++) {
        int error =
            hook_import(object, functions[kind].name, functions[kind].hook, &imported[kind]);
        if (error && error != -ENOENT)
            return false;
        has_hooks |= !error;

        /* tcmalloc defines some of them, and its linker may have bound its calls to those. */
        void *function = object_find(object, functions[kind].name);
        calls_own_directly &= !function || error;
        own[allocator->index][kind] = error ? function : NULL;
        if (error && function)
            direct[direct_count++] = (struct call_redirection){function, functions[kind].hook};
    }
    int called =
        calls_own_directly ? call_sites_redirect(object, allocator->code, direct, direct_count) : 0;
    return called > 0 || (called == 0 && has_hooks && allocator->code.end);
}

void kernel_calls_watch(struct allocator *allocator)
{
    if (object_is_libc(&allocator->object) ? hook_libc(allocator) : hook_other(allocator))
        allocator->facts.flags |= ALLOCATOR_KERNEL_CALLS_SEEN;
}
