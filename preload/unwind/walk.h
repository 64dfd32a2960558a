/* The stack walker: follows frame pointers where they are real, and libunwind's rules elsewhere. */
#ifndef PRELOAD_UNWIND_WALK_H
#define PRELOAD_UNWIND_WALK_H

#include "collector/collector.h"
#include "preload/arch/arch.h"

/* Walks the calling thread's stack from `start`, a caller's registers, and returns its number in
 * the collector. The caller has entered `lane`. `flags` is 0 or STACK_INSIDE.
 *
 * Safe under the allocator's locks and in a signal handler, whatever is in the registers and on the
 * stack. Needs 1 KiB of stack and 8 bytes a frame. */
uint32_t walk_stack(struct collector *collector, unsigned lane, const struct registers *start,
                    unsigned flags);

/* Maps the walker's caches, before the first walk of each process. Returns false if it can't. They
 * hold numbers from this process's table, so a forked child finds them empty. */
bool walk_prepare(void);

/* Gives the return addresses themselves, and their count. They are certain if unwind rules led to
 * the end of the stack, and through no signal handler. */
size_t walk_addresses(struct collector *collector, struct registers start, uintptr_t *addresses,
                      size_t most, bool *is_certain);

#endif
