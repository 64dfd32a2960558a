/* The release stack. While the lock that a free is likely to need is busy, the block goes onto a
 * stack for its size class, and a later call frees it.
 *
 * The likely lock is the one that the thread last waited for in a free. A block is pushed with a
 * compare-and-swap, but only whole stacks are ever taken, with an exchange: nobody reads a link
 * that another thread could change, so there is no ABA fault. */
#include "preload/release_stack.h"

#include <string.h>

#include "preload/call.h"
#include "preload/probes/probe.h"
#include "preload/real.h"
#include "preload/session.h"
#include "preload/wrap/extras.h"

enum {
    BLOCKS_MAX = 4096,
    BYTES_MAX = 16 << 20,
    BLOCK_BYTES_MAX = 256 << 10,
    /* After this many frees that found the lock free, a thread stops looking. */
    CALM_FREES = 1024,
};

#define ONE_BLOCK (UINT64_C(1) << 32)

struct deferred {
    struct deferred *next;
};

static struct {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t occupied; /* a bit for each stack */
    alignas(CAPTURE_ALIGNMENT) _Atomic uint64_t held;     /* blocks above bytes */
    struct {
        alignas(CAPTURE_ALIGNMENT) struct deferred *_Atomic top;
        const atomic_int *_Atomic lock; /* that the last block was kept from */
    } stacks[SIZE_CLASSES];
} shelf;

static THREAD_LOCAL struct {
    const atomic_int *lock;
    unsigned calm;
} likely_next;

static struct real plain;
static struct extras plain_extras;
static struct range libc_code, loader_code;
static atomic_bool is_on;

/* glibc's lock and a pthread mutex both start with a word that is 0 when they are free. */
static bool is_busy(const atomic_int *lock)
{
    return atomic_load_explicit(lock, memory_order_relaxed) != 0;
}

static uint64_t weight_of(void *block)
{
    return ONE_BLOCK + real.malloc_usable_size(block);
}

/* Asking a block's size completes jemalloc's state for the thread, which must not happen after the
 * thread's destructors. Only libc and the loader free anything that late. */
static bool may_measure(uintptr_t caller)
{
    return call.allocations || !(range_has(libc_code, caller) || range_has(loader_code, caller));
}

static void drain_stack(unsigned size_class)
{
    uint64_t weight = 0;

    /* Cleared first, so that a push that we miss sets it again. */
    shelf.occupied &= ~(1U << size_class);
    /* This exchange pairs with the one in push(), and then sees every link. */
    struct deferred *block = atomic_exchange(&shelf.stacks[size_class].top, NULL);
    while (block) {
        struct deferred *next = block->next;
        weight += weight_of(block);
        call_begin(OP_FREE | CALL_BLOCK, (uintptr_t)block);
        plain.free(block);
        block = next;
    }
    shelf.held -= weight;
}

static NOINLINE void drain_now(bool even_if_busy)
{
    uint32_t state = call.state;
    uintptr_t argument = call.argument;

    for (uint32_t left = shelf.occupied; left; left &= left - 1) {
        unsigned size_class = (unsigned)__builtin_ctz(left);
        if (even_if_busy || !is_busy(shelf.stacks[size_class].lock))
            drain_stack(size_class);
    }
    call_begin(state, argument);
}

static inline void drain(void)
{
    if (unlikely(atomic_load_explicit(&shelf.occupied, memory_order_relaxed)) &&
        (call.allocations || likely_next.calm))
        drain_now(false);
}

static bool push(struct deferred *block, const atomic_int *lock)
{
    uint64_t weight = weight_of(block);
    uint64_t bytes = weight - ONE_BLOCK;
    if (bytes > BLOCK_BYTES_MAX || bytes < sizeof *block)
        return false;

    uint64_t held = shelf.held;
    do {
        if (held / ONE_BLOCK >= BLOCKS_MAX || held % ONE_BLOCK + bytes > BYTES_MAX)
            return false;
    } while (!atomic_compare_exchange_weak(&shelf.held, &held, held + weight));

    unsigned size_class = size_class_of(bytes, allocator.facts.class_slack);
    atomic_store_explicit(&shelf.stacks[size_class].lock, lock, memory_order_relaxed);
    struct deferred *top = shelf.stacks[size_class].top;
    do
        block->next = top;
    while (!atomic_compare_exchange_weak(&shelf.stacks[size_class].top, &top, block));
    if (!(shelf.occupied & 1U << size_class))
        shelf.occupied |= 1U << size_class;
    session.deferred_frees++;
    return true;
}

static bool defer(void *block)
{
    const atomic_int *lock = likely_next.lock;

    if (lock && block && atomic_load_explicit(&is_on, memory_order_relaxed)) {
        if (!is_busy(lock)) {
            if (++likely_next.calm > CALM_FREES)
                likely_next.lock = NULL;
        } else if (push(block, lock)) {
            likely_next.calm = 1;
            return true;
        }
    }
    drain();
    return false;
}

void release_stack_note_wait(const struct capture_lock *lock, uintptr_t caller)
{
    if (may_measure(caller)) {
        likely_next.lock = (const atomic_int *)lock->address;
        likely_next.calm = 1;
    }
}

static void deferring_free(void *block)
{
    if (!defer(block))
        plain.free(block);
}

/* Under jemalloc any form of delete is a free, and the plain ones are nearly all of them. */
#define DEFINE_DEFERRING(kind, form)                                                               \
    static void deferring_##kind##_##form(void *block, uintptr_t second, uintptr_t third)          \
    {                                                                                              \
        if (!defer(block))                                                                         \
            plain_extras.kind[form](block, second, third);                                         \
    }

/* clang-format off */
DEFINE_DEFERRING(delete, 0) DEFINE_DEFERRING(delete, 1)
DEFINE_DEFERRING(sized_delete, 0) DEFINE_DEFERRING(sized_delete, 1)

static void *draining_malloc(size_t size)
/* clang-format on */
{
    drain();
    return plain.malloc(size);
}

static void *draining_calloc(size_t count, size_t size)
{
    drain();
    return plain.calloc(count, size);
}

static void *draining_realloc(void *block, size_t size)
{
    drain();
    return plain.realloc(block, size);
}

static int draining_malloc_trim(size_t padding)
{
    drain_now(true);
    return plain.malloc_trim(padding);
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
    return plain_extras.mallctl(name, old, old_size, new, new_size);
}

static int watching_mallctlnametomib(const char *name, size_t *mib, size_t *length)
{
    stop_before_arenas(name);
    return plain_extras.mallctlnametomib(name, mib, length);
}

/* The child owns copies of the blocks on the stacks. Those that other threads had in hand are lost
 * with the threads, as any of their blocks are, and must not use up the bound. */
static void recount_in_child(void)
{
    shelf.held = 0;
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (struct deferred *block = shelf.stacks[size_class].top; block; block = block->next) {
            shelf.held += weight_of(block);
            shelf.occupied |= 1U << size_class;
        }
    }
}

static struct range extent_of(const char *symbol)
{
    struct object owner = {0};
    objects_find(symbol, NULL, &owner);
    return owner.extent;
}

/* "unknown" may be a library that forwards to glibc. If it isn't, no free is ever seen to wait. */
static bool suits_allocator(void)
{
    const char *name = allocator.facts.name;
    if (strcmp(name, jemalloc_probe.name) == 0)
        return extras.are_wrapped;
    return strcmp(name, glibc_probe.name) == 0 || strcmp(name, "unknown") == 0;
}

void release_stack_start(void)
{
    if (!suits_allocator()) {
        session_remark("The release stack did nothing: it needs glibc's malloc, or a shared "
                       "jemalloc that is loaded after it.");
        return;
    }
    libc_code = extent_of(LIBC_MARK);
    loader_code = extent_of("_dl_allocate_tls");
    plain = real;
    plain_extras = extras;
    real.free = deferring_free;
    real.malloc = draining_malloc;
    real.calloc = draining_calloc;
    real.realloc = draining_realloc;
    real.malloc_trim = draining_malloc_trim;
    if (allocator.is_direct) {
        extras.delete[0] = deferring_delete_0;
        extras.delete[1] = deferring_delete_1;
        extras.sized_delete[0] = deferring_sized_delete_0;
        extras.sized_delete[1] = deferring_sized_delete_1;
    }
    extras.mallctl = watching_mallctl;
    extras.mallctlnametomib = watching_mallctlnametomib;
    pthread_atfork(NULL, NULL, recount_in_child);
    is_on = true;
}
