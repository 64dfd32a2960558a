#include "preload/release_stack/deferral.h"

#include "preload/libc/glibc.h"
#include "preload/libc/real.h"
#include "preload/probes/entry_points.h"
#include "preload/release_stack/held.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"
#include "preload/wrap/forward.h"

enum {
    /* After this many frees that found the lock free, a thread stops looking at it. */
    UNCONTENDED_FREES_MAX = 1024,
    /* The contention is over once a thread has made this many calls during which no free, on any
     * thread, waited or was deferred. */
    QUIET_CALLS = 2048,
};

static THREAD_LOCAL struct {
    uintptr_t lock;       /* that it last waited for in a free, or 0 */
    unsigned uncontended; /* frees since that was last found busy, plus one; 0 if it never was */
    unsigned calls;       /* since `contended_frees` was noted */
    uint64_t contended_frees;
} own;

static struct {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint64_t waited;
    _Atomic uint64_t deferred;
} frees;

static struct entry_points plain_entry_points;
static atomic_bool is_started, is_stopped;
static atomic_bool is_intercepting; /* whether the wrappers are to call the functions below */

static void intercept(bool wanted);

static NOINLINE void stop_intercepting_if_quiet(void)
{
    uint64_t before = own.contended_frees;

    own.calls = 0;
    own.contended_frees = frees.waited + frees.deferred;
    if (own.contended_frees != before || held_is_in_use())
        return;
    intercept(false);
    /* Either we see a block that is being pushed, or defer_if_busy() sees what we did. */
    if (held_is_in_use())
        intercept(true);
}

/* A thread that has neither allocated nor waited is given no frees of others, which could make the
 * allocator set up a cache for it. */
static inline void free_held_blocks(void)
{
    if (unlikely(++own.calls == QUIET_CALLS))
        stop_intercepting_if_quiet();
    if (unlikely(held_has_blocks()) && (call.allocations || own.uncontended))
        held_free_unlocked();
}

static bool defer_if_busy(void *block)
{
    if (!libc_lock_is_held(own.lock)) {
        if (++own.uncontended > UNCONTENDED_FREES_MAX)
            own.lock = 0;
        return false;
    }
    if (is_stopped || !held_push(block, wrapped_allocator.block_size(block), own.lock))
        return false;
    own.uncontended = 1;
    frees.deferred++;
    /* Either of these may have changed since this call began. Each pairs with a store that is
     * followed by a look at the held blocks, so no block is left behind. */
    if (is_stopped)
        held_free_all();
    else if (!is_intercepting)
        intercept(true);
    return true;
}

static inline bool defer(void *block)
{
    /* libc makes such calls after the allocator has cleaned up for an ending thread. */
    if (!block)
        return false;
    if (own.lock && defer_if_busy(block))
        return true;
    free_held_blocks();
    return false;
}

static void deferring_free(void *block)
{
    if (!defer(block))
        real.free(block);
}

/* Under jemalloc any form of delete is a free, and the plain ones are nearly all of them. */
#define DEFINE_DEFERRING(kind, form)                                                               \
    static void deferring_##kind##_##form(void *block, uintptr_t second, uintptr_t third)          \
    {                                                                                              \
        if (!defer(block))                                                                         \
            plain_entry_points.kind[form](block, second, third);                                   \
    }

/* clang-format off */
DEFINE_DEFERRING(delete, 0) DEFINE_DEFERRING(delete, 1)
DEFINE_DEFERRING(sized_delete, 0) DEFINE_DEFERRING(sized_delete, 1)

static void *draining_malloc(size_t size)
/* clang-format on */
{
    free_held_blocks();
    return real.malloc(size);
}

static void *draining_calloc(size_t count, size_t size)
{
    free_held_blocks();
    return real.calloc(count, size);
}

static void *draining_realloc(void *block, size_t size)
{
    free_held_blocks();
    return real.realloc(block, size);
}

static int draining_malloc_trim(size_t padding)
{
    held_free_all();
    return real.malloc_trim(padding);
}

#define STORE(pointer, function) __atomic_store_n(&(pointer), function, __ATOMIC_SEQ_CST)
#define STORE_DELETE(kind, form, on)                                                               \
    STORE(entry_points.kind[form], (on) ? deferring_##kind##_##form : plain_entry_points.kind[form])

/* Other threads call through these meanwhile. Any mixture of old and new is correct. */
static void store_pointers(bool on)
{
    STORE(forward.malloc, on ? draining_malloc : real.malloc);
    STORE(forward.calloc, on ? draining_calloc : real.calloc);
    STORE(forward.realloc, on ? draining_realloc : real.realloc);
    STORE(forward.malloc_trim, on ? draining_malloc_trim : real.malloc_trim);
    STORE(forward.free, on ? deferring_free : real.free);
    STORE_DELETE(delete, 0, on);
    STORE_DELETE(delete, 1, on);
    STORE_DELETE(sized_delete, 0, on);
    STORE_DELETE(sized_delete, 1, on);
}

/* Threads may do this at once. Each looks again after its stores, so the last ones are right. */
static void update_pointers(void)
{
    bool on;
    do {
        on = is_intercepting && !is_stopped;
        store_pointers(on);
    } while (on != (is_intercepting && !is_stopped));
}

static void intercept(bool wanted)
{
    if (is_intercepting != wanted && atomic_exchange(&is_intercepting, wanted) != wanted)
        update_pointers();
}

void deferral_start(void)
{
    plain_entry_points = entry_points;
    is_started = true;
}

void deferral_note_wait(uintptr_t lock)
{
    /* After a stop, the lock may be in an arena that will be unmapped. */
    if (!is_started || is_stopped)
        return;
    own.lock = lock;
    own.uncontended = 1;
    frees.waited++;
    intercept(true);
}

void deferral_stop(void)
{
    is_stopped = true;
    intercept(false);
    held_free_all();
}

bool deferral_is_stopped(void)
{
    return is_stopped;
}

uint64_t deferral_count(void)
{
    return frees.deferred;
}

void deferral_after_fork(void)
{
    /* Only a free that waited leads to any other state. */
    if (!frees.waited)
        return;
    frees.deferred = 0;
    held_recount();
    /* Another thread may have been half way through a change. */
    is_intercepting = true;
    update_pointers();
}
