/* The blocks whose frees were deferred, on a stack for each size class. Every function is lock-free
 * apart from the frees that it makes, and safe from any thread. None asks the allocator about a
 * block. */
#ifndef PRELOAD_RELEASE_STACK_HELD_H
#define PRELOAD_RELEASE_STACK_HELD_H

#include <stddef.h>

#include "collector/capture.h"

/* A bit for each stack that may have blocks. */
extern HIDDEN struct held_classes {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t bits;
} held_classes;

/* For the fast path. It may miss a block that another thread is pushing. */
static inline bool held_has_blocks(void)
{
    return atomic_load_explicit(&held_classes.bits, memory_order_relaxed) != 0;
}

/* Also true while another thread is pushing or freeing a block. */
bool held_is_in_use(void);

/* Keeps a block of `bytes` usable bytes until `lock` is free. Returns false, with the block
 * untouched, if it is too small or too large, or a bound has been reached. */
bool held_push(void *block, size_t bytes, uintptr_t lock);

/* These two free the blocks whose lock is free, and all blocks. Call them outside the allocator. */
void held_free_unlocked(void);
void held_free_all(void);

/* For a child of fork(), while it has one thread. */
void held_recount(void);

#endif
