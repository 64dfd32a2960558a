/* Decides which frees to defer, and which later calls make them. */
#include "preload/release_stack/release_stack.h"

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/state/call.h"
#include "preload/state/state.h"
#include "preload/wrap/forward.h"

/* A block is pushed with a compare-and-swap, but only whole stacks are ever taken, with an
 * exchange: nobody reads a link that another thread could change, so there is no ABA fault. */

/* For the fast path. It may miss a block that another thread is pushing. */
static inline bool held_has_blocks(void)
{
    return atomic_load_explicit(&held_classes.bits, memory_order_relaxed) != 0;
}

enum {
    BLOCKS_MAX = 4096,
    BYTES_MAX = 16 << 20,
    BLOCK_BYTES_MAX = 256 << 10,
};

#define ONE_BLOCK (UINT64_C(1) << 32)

/* Overwrites the start of the block. */
struct held_block {
    struct held_block *next;
    size_t bytes;
};

struct held_classes held_classes;

static struct {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint64_t total; /* ONE_BLOCK a block, plus their bytes */
    struct stack {
        alignas(CAPTURE_ALIGNMENT) struct held_block *_Atomic top;
        _Atomic uintptr_t lock; /* that was busy when the last block was pushed */
    } stacks[SIZE_CLASSES];
} held;

/* Also true while another thread is pushing or freeing a block. */
static bool held_is_in_use(void)
{
    return held.total != 0;
}

static bool reserve(size_t bytes)
{
    uint64_t total = held.total;
    do {
        if (total / ONE_BLOCK >= BLOCKS_MAX || total % ONE_BLOCK + bytes > BYTES_MAX)
            return false;
    } while (!atomic_compare_exchange_weak(&held.total, &total, total + ONE_BLOCK + bytes));
    return true;
}

/* Keeps a block of `bytes` usable bytes until `lock` is free. Returns false, with the block
 * untouched, if it is too small or too large, or a bound has been reached. */
static bool held_push(void *block, size_t bytes, uintptr_t lock)
{
    struct held_block *pushed = block;
    if (bytes < sizeof *pushed || bytes > BLOCK_BYTES_MAX || !reserve(bytes))
        return false;

    unsigned size_class = size_class_of(bytes, allocators[0].facts.class_slack);
    struct stack *stack = &held.stacks[size_class];
    atomic_store_explicit(&stack->lock, lock, memory_order_relaxed);
    pushed->bytes = bytes;
    struct held_block *top = stack->top;
    do
        pushed->next = top;
    while (!atomic_compare_exchange_weak(&stack->top, &top, pushed));
    if (!(held_classes.bits & 1U << size_class))
        held_classes.bits |= 1U << size_class;
    return true;
}

static void free_stack(unsigned size_class)
{
    uint32_t state = call.state;
    uintptr_t argument = call.argument;
    uint64_t freed = 0;

    /* Cleared first, so that a push that we miss sets it again. */
    held_classes.bits &= ~(1U << size_class);
    /* This exchange pairs with the one in held_push(), and then sees every link. */
    struct held_block *block = atomic_exchange(&held.stacks[size_class].top, NULL);
    while (block) {
        struct held_block *next = block->next;
        freed += ONE_BLOCK + block->bytes;
        call_set(OP_FREE | CALL_SIZE, block->bytes);
        real.free(block);
        block = next;
    }
    held.total -= freed;
    call_set(state, argument);
}

/* These two free the blocks whose lock is free, and all blocks. Call them outside the allocator. */
static void held_free_unlocked(void)
{
    for (uint32_t left = held_classes.bits; left; left &= left - 1) {
        unsigned size_class = (unsigned)__builtin_ctz(left);
        if (!libc_lock_is_held(held.stacks[size_class].lock))
            free_stack(size_class);
    }
}

static void held_free_all(void)
{
    for (uint32_t left = held_classes.bits; left; left &= left - 1)
        free_stack((unsigned)__builtin_ctz(left));
}

/* For a child of fork(), while it has one thread.
 * The child owns copies of the blocks on the stacks. Those that other threads had in hand are lost
 * with the threads, as any of their blocks are, and must not use up the bound. */
static void held_recount(void)
{
    held.total = 0;
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (struct held_block *block = held.stacks[size_class].top; block; block = block->next) {
            held.total += ONE_BLOCK + block->bytes;
            held_classes.bits |= 1U << size_class;
        }
    }
}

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
    static void *deferring_##kind##_##form(uintptr_t block, uintptr_t second, uintptr_t third)     \
    {                                                                                              \
        return defer((void *)block) ? NULL : plain_entry_points.kind[form](block, second, third);  \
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
