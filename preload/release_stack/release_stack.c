/* The release stack. While the lock that a free is likely to need is busy, the block goes onto a
 * stack for its size class, and a later call frees it.
 *
 * The likely lock is the one that the thread last waited for in a free. A block is pushed with a
 * compare-and-swap, but only whole stacks are ever taken, with an exchange: nobody reads a link
 * that another thread could change, so there is no ABA fault.
 *
 * This changes what free() does, so it is linked only into a library of its own. */
#include <string.h>

#include "preload/libc/glibc.h"
#include "preload/libc/real.h"
#include "preload/probes/entry_points.h"
#include "preload/startup.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"
#include "preload/state/session.h"
#include "preload/wrap/forward.h"

enum {
    BLOCKS_MAX = 4096,
    BYTES_MAX = 16 << 20,
    BLOCK_BYTES_MAX = 256 << 10,
    /* After this many frees that found the lock free, a thread stops looking. */
    UNCONTENDED_FREES_MAX = 1024,
};

#define ONE_BLOCK (UINT64_C(1) << 32)

struct deferred {
    struct deferred *next;
};

static struct {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t occupied; /* a bit for each stack */
    alignas(
        CAPTURE_ALIGNMENT) _Atomic uint64_t held; /* ONE_BLOCK for each block, plus their bytes */
    struct {
        alignas(CAPTURE_ALIGNMENT) struct deferred *_Atomic top;
        _Atomic uintptr_t lock; /* that was held when the last block was pushed */
    } stacks[SIZE_CLASSES];
} deferred_blocks;

static THREAD_LOCAL struct {
    uintptr_t lock;
    unsigned uncontended; /* frees since it was last found held, plus one; 0 if it never was */
} expected;

static struct entry_points plain_entry_points;
static atomic_bool is_on;
static _Atomic uint64_t deferred_frees;

static uint64_t held_amount(void *block)
{
    return ONE_BLOCK + real.malloc_usable_size(block);
}

/* Asking a block's size completes jemalloc's state for the thread, which must not happen after the
 * thread's destructors. Only libc and the loader free anything that late. */
static bool may_measure(uintptr_t caller)
{
    return call.allocations || !libc_contains(caller);
}

static void drain_stack(unsigned size_class)
{
    uint64_t amount = 0;

    /* Cleared first, so that a push that we miss sets it again. */
    deferred_blocks.occupied &= ~(1U << size_class);
    /* This exchange pairs with the one in push(), and then sees every link. */
    struct deferred *block = atomic_exchange(&deferred_blocks.stacks[size_class].top, NULL);
    while (block) {
        struct deferred *next = block->next;
        amount += held_amount(block);
        call_begin(OP_FREE | CALL_BLOCK, (uintptr_t)block);
        real.free(block);
        block = next;
    }
    deferred_blocks.held -= amount;
}

static NOINLINE void drain_now(bool even_if_busy)
{
    uint32_t state = call.state;
    uintptr_t argument = call.argument;

    for (uint32_t left = deferred_blocks.occupied; left; left &= left - 1) {
        unsigned size_class = (unsigned)__builtin_ctz(left);
        if (even_if_busy || !libc_lock_is_held(deferred_blocks.stacks[size_class].lock))
            drain_stack(size_class);
    }
    call_begin(state, argument);
}

static inline void drain(void)
{
    if (unlikely(atomic_load_explicit(&deferred_blocks.occupied, memory_order_relaxed)) &&
        (call.allocations || expected.uncontended))
        drain_now(false);
}

static bool push(struct deferred *block, uintptr_t lock)
{
    uint64_t amount = held_amount(block);
    uint64_t bytes = amount - ONE_BLOCK;
    if (bytes > BLOCK_BYTES_MAX || bytes < sizeof *block)
        return false;

    uint64_t held = deferred_blocks.held;
    do {
        if (held / ONE_BLOCK >= BLOCKS_MAX || held % ONE_BLOCK + bytes > BYTES_MAX)
            return false;
    } while (!atomic_compare_exchange_weak(&deferred_blocks.held, &held, held + amount));

    unsigned size_class = size_class_of(bytes, allocator.facts.class_slack);
    atomic_store_explicit(&deferred_blocks.stacks[size_class].lock, lock, memory_order_relaxed);
    struct deferred *top = deferred_blocks.stacks[size_class].top;
    do
        block->next = top;
    while (!atomic_compare_exchange_weak(&deferred_blocks.stacks[size_class].top, &top, block));
    if (!(deferred_blocks.occupied & 1U << size_class))
        deferred_blocks.occupied |= 1U << size_class;
    deferred_frees++;
    return true;
}

static bool defer(void *block)
{
    uintptr_t lock = expected.lock;

    if (lock && block && atomic_load_explicit(&is_on, memory_order_relaxed)) {
        if (!libc_lock_is_held(lock)) {
            if (++expected.uncontended > UNCONTENDED_FREES_MAX)
                expected.lock = 0;
        } else if (push(block, lock)) {
            expected.uncontended = 1;
            return true;
        }
    }
    drain();
    return false;
}

static void on_wait(const struct capture_lock *lock, enum operation operation, uintptr_t caller)
{
    if (operation_has(operation, OPERATION_FREES) && may_measure(caller)) {
        expected.lock = lock->address;
        expected.uncontended = 1;
    }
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
    drain();
    return real.malloc(size);
}

static void *draining_calloc(size_t count, size_t size)
{
    drain();
    return real.calloc(count, size);
}

static void *draining_realloc(void *block, size_t size)
{
    drain();
    return real.realloc(block, size);
}

static int draining_malloc_trim(size_t padding)
{
    drain_now(true);
    return real.malloc_trim(padding);
}

/* An arena that the host makes, it may also reset or destroy, with blocks of it still held here. */
static void stop_before_arenas(const char *name)
{
    if (name && strcmp(name, "arenas.create") == 0 && atomic_exchange(&is_on, false))
        session_remark("The release stack stopped deferring when the program made an arena of its "
                       "own.");
}

static int watching_mallctl(const char *name, void *old, size_t *old_size, void *new,
                            size_t new_size)
{
    stop_before_arenas(name);
    return plain_entry_points.mallctl(name, old, old_size, new, new_size);
}

static int watching_mallctlnametomib(const char *name, size_t *mib, size_t *length)
{
    stop_before_arenas(name);
    return plain_entry_points.mallctlnametomib(name, mib, length);
}

/* The child owns copies of the blocks on the stacks. Those that other threads had in hand are lost
 * with the threads, as any of their blocks are, and must not use up the bound. */
static void recount_in_child(void)
{
    deferred_frees = 0;
    deferred_blocks.held = 0;
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (struct deferred *block = deferred_blocks.stacks[size_class].top; block;
             block = block->next) {
            deferred_blocks.held += held_amount(block);
            deferred_blocks.occupied |= 1U << size_class;
        }
    }
}

/* "unknown" may be a library that forwards to glibc. If it isn't, no free is ever seen to wait. */
static bool suits_allocator(void)
{
    const char *name = allocator.facts.name;
    if (strcmp(name, "jemalloc") == 0)
        return entry_points.are_wrapped;
    return strcmp(name, "glibc") == 0 || strcmp(name, "unknown") == 0;
}

static void start(void)
{
    if (!suits_allocator()) {
        session_remark("The release stack did nothing: it needs glibc's malloc, or a shared "
                       "jemalloc that is loaded after it.");
        return;
    }
    plain_entry_points = entry_points;
    forward.free = deferring_free;
    forward.malloc = draining_malloc;
    forward.calloc = draining_calloc;
    forward.realloc = draining_realloc;
    forward.malloc_trim = draining_malloc_trim;
    if (allocator.is_direct) {
        entry_points.delete[0] = deferring_delete_0;
        entry_points.delete[1] = deferring_delete_1;
        entry_points.sized_delete[0] = deferring_sized_delete_0;
        entry_points.sized_delete[1] = deferring_sized_delete_1;
    }
    entry_points.mallctl = watching_mallctl;
    entry_points.mallctlnametomib = watching_mallctlnametomib;
    pthread_atfork(NULL, NULL, recount_in_child);
    is_on = true;
}

static void describe(struct capture_process *process)
{
    process->release_stack = true;
    process->deferred_frees = deferred_frees;
}

__attribute__((constructor)) static void construct(void)
{
    static const struct observer release_stack = {start, on_wait, describe};
    startup_add_observer(&release_stack);
}
