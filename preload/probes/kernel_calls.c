/* libc's functions are left as they are, so the host's own calls pass no hook, and other tools can
 * hook them too. */
#include "preload/probes/kernel_calls.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/base/memory.h"
#include "preload/elf/redirect.h"
#include "preload/elf/symbols.h"
#include "preload/record/kernel.h"
#include "preload/state/call.h"

/* What the hooks stand in for: the function that an import gets, or an allocator's own. */
static void *imported[KERNEL_CALLS];
static void *own[CAPTURE_ALLOCATORS][KERNEL_CALLS];

/* The thread's last call made this mapping, or only cut pieces off it. */
static THREAD_LOCAL struct range fresh_mapping;

/* Returns the function to call. */
static void *begin(struct kernel_timer *timer, enum kernel_call kind, const void *return_address)
{
    uintptr_t site = (uintptr_t)return_address;
    const struct allocator *allocator = allocator_at(site);

    /* A function that one of our wrappers called has ended in a jump. */
    if (!allocator && call.state &&
        range_has(memory_first_own_in((struct range){site, site + 1}), site))
        allocator = &allocators[0];
    *timer = kernel_call_begin(allocator, kind);
    return allocator && own[allocator->index][kind] ? own[allocator->index][kind] : imported[kind];
}

#define BEGIN(timer, kind, name)                                                                   \
    ((__typeof__(name) *)begin(&(timer), kind, __builtin_return_address(0)))

static void end(const struct kernel_timer *timer, size_t released_bytes)
{
    fresh_mapping = (struct range){0};
    kernel_call_end(timer, released_bytes);
}

static void *hooked_mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    struct kernel_timer timer;
    char *mapped = BEGIN(timer, KERNEL_MMAP, mmap)(at, bytes, protection, flags, fd, offset);
    bool has_failed = mapped == MAP_FAILED;

    end(&timer, !has_failed && flags & MAP_FIXED && protection == PROT_NONE ? bytes : 0);
    if (!has_failed)
        fresh_mapping = (struct range){(uintptr_t)mapped, (uintptr_t)mapped + bytes};
    return mapped;
}

static int hooked_munmap(void *at, size_t bytes)
{
    struct kernel_timer timer;
    struct range fresh = fresh_mapping;
    int result = BEGIN(timer, KERNEL_MUNMAP, munmap)(at, bytes);
    /* Aligning a new mapping gives back nothing that was ever used. */
    bool aligns = range_has(fresh, (uintptr_t)at) && bytes < fresh.end - fresh.start;

    end(&timer, result || aligns ? 0 : bytes);
    if (aligns)
        fresh_mapping = fresh;
    return result;
}

/* The last argument is optional, and passing on an unused one does no harm. */
static void *hooked_mremap(void *at, size_t old_bytes, size_t bytes, int flags, void *target)
{
    struct kernel_timer timer;
    void *moved = BEGIN(timer, KERNEL_MREMAP, mremap)(at, old_bytes, bytes, flags, target);

    end(&timer, moved != MAP_FAILED && bytes < old_bytes ? old_bytes - bytes : 0);
    return moved;
}

static int hooked_madvise(void *at, size_t bytes, int advice)
{
    struct kernel_timer timer;
    int result = BEGIN(timer, KERNEL_MADVISE, madvise)(at, bytes, advice);

    end(&timer, !result && (advice == MADV_DONTNEED || advice == MADV_FREE) ? bytes : 0);
    return result;
}

static int hooked_mprotect(void *at, size_t bytes, int protection)
{
    struct kernel_timer timer;
    int result = BEGIN(timer, KERNEL_MPROTECT, mprotect)(at, bytes, protection);

    end(&timer, 0);
    return result;
}

static void *hooked_sbrk(intptr_t change)
{
    struct kernel_timer timer;
    void *before = BEGIN(timer, KERNEL_BRK, sbrk)(change);

    /* With no change it makes no system call. */
    if (change)
        end(&timer, change < 0 && before != MAP_FAILED ? -(size_t)change : 0);
    return before;
}

static const struct {
    const char *name;
    void *hook;
} functions[KERNEL_CALLS] = {
    [KERNEL_MMAP] = {"mmap", hooked_mmap},
    [KERNEL_MUNMAP] = {"munmap", hooked_munmap},
    [KERNEL_MREMAP] = {"mremap", hooked_mremap},
    [KERNEL_MADVISE] = {"madvise", hooked_madvise},
    [KERNEL_MPROTECT] = {"mprotect", hooked_mprotect},
    [KERNEL_BRK] = {"sbrk", hooked_sbrk},
};

void kernel_calls_watch(struct allocator *allocator)
{
    const struct object *object = &allocator->object;
    struct call_redirection direct[KERNEL_CALLS];
    size_t direct_count = 0;
    bool has_hooks = redirect_import(object, "mmap64", hooked_mmap) == 0;

    for (enum kernel_call kind = 0; kind < KERNEL_CALLS; kind++) {
        const char *name = functions[kind].name;
        if (!imported[kind])
            imported[kind] = objects_find(name, NULL, NULL);
        int error = redirect_import(object, name, functions[kind].hook);
        if (error && error != -ENOENT)
            return;
        has_hooks |= !error;

        void *function = own[allocator->index][kind] = error ? object_find(object, name) : NULL;
        if (function)
            direct[direct_count++] = (struct call_redirection){function, functions[kind].hook};
    }
    int calls = redirect_calls(object, allocator->code, direct, direct_count);
    if (calls > 0 || (calls == 0 && has_hooks && allocator->code.end))
        allocator->facts.flags |= ALLOCATOR_KERNEL_CALLS_SEEN;
}
