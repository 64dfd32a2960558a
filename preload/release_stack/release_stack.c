/* The release stack. While the lock that a free is likely to need is busy, the block is held, and a
 * later call frees it. This file decides whether that is safe under the host's allocator.
 *
 * It changes what free() does, so this folder is linked only into a library of its own. */
#include <errno.h>
#include <string.h>

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/release_stack/release_stack.h"
#include "preload/startup.h"
#include "preload/state/state.h"

static bool arenas_are_watched;

static bool allocator_is(const char *name)
{
    return strcmp(allocators[0].facts.name, name) == 0;
}

/* A library in front of the allocator may put a header before each block, or have blocks of its
 * own. The allocator could not tell their sizes. */
static bool blocks_are_allocators(void)
{
    return wrapped_allocator.is_direct && wrapped_allocator.block_size &&
           range_has(allocators[0].object.extent, (uintptr_t)real.free) &&
           range_has(allocators[0].object.extent, (uintptr_t)real.malloc_usable_size);
}

/* The host may destroy an arena with blocks of it still held here. And if its extent hook
 * allocates, held blocks would be freed under a lock that jemalloc already has. */
static void stop_for_arenas(void)
{
    bool was_stopped = deferral_is_stopped();

    deferral_stop();
    if (!was_stopped)
        session_remark("The release stack stopped deferring when the program made an arena of its "
                       "own, or set an arena's extent hooks.");
}

static void start(void)
{
    if (blocks_are_allocators() &&
        (allocators[0].probe->allows_deferred_frees || arenas_are_watched))
        deferral_start();
    else
        session_remark(
            "The release stack did nothing: it doesn't support this allocator, or another "
            "malloc is in between. docs/cures.md says what it needs.");
}

static void on_wait(const struct capture_lock *lock, enum operation operation)
{
    if (operation_has(operation, OPERATION_FREES))
        deferral_note_wait(lock->address);
}

static void describe(struct capture_process *process)
{
    process->release_stack = true;
    process->deferred_frees = deferral_count();
}

__attribute__((constructor)) static void construct(void)
{
    static const struct observer release_stack = {start, on_wait, describe};
    int saved_errno = errno;

    startup();
    /* Not in start(), which jemalloc may reach with its locks held, when it starts a thread. */
    if (allocator_is("jemalloc") && blocks_are_allocators() && entry_points.are_wrapped)
        arenas_are_watched = jemalloc_watch_arenas(stop_for_arenas);
    libc_at_fork(deferral_after_fork);
    startup_add_observer(&release_stack);
    errno = saved_errno;
}
