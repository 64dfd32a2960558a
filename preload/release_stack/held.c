/* A block is pushed with a compare-and-swap, but only whole stacks are ever taken, with an
 * exchange: nobody reads a link that another thread could change, so there is no ABA fault. */
#include "preload/release_stack/held.h"

#include "preload/libc/glibc.h"
#include "preload/libc/real.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"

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

bool held_is_in_use(void)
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

bool held_push(void *block, size_t bytes, uintptr_t lock)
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
        call_begin(OP_FREE | CALL_SIZE, block->bytes);
        real.free(block);
        block = next;
    }
    held.total -= freed;
    call_begin(state, argument);
}

void held_free_unlocked(void)
{
    for (uint32_t left = held_classes.bits; left; left &= left - 1) {
        unsigned size_class = (unsigned)__builtin_ctz(left);
        if (!libc_lock_is_held(held.stacks[size_class].lock))
            free_stack(size_class);
    }
}

void held_free_all(void)
{
    for (uint32_t left = held_classes.bits; left; left &= left - 1)
        free_stack((unsigned)__builtin_ctz(left));
}

/* The child owns copies of the blocks on the stacks. Those that other threads had in hand are lost
 * with the threads, as any of their blocks are, and must not use up the bound. */
void held_recount(void)
{
    held.total = 0;
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (struct held_block *block = held.stacks[size_class].top; block; block = block->next) {
            held.total += ONE_BLOCK + block->bytes;
            held_classes.bits |= 1U << size_class;
        }
    }
}
