/* Decides which frees to defer, and which later calls make them. Its functions stand between the
 * wrappers and the allocator only from a wait in a free until the contention is over. */
#ifndef PRELOAD_RELEASE_STACK_DEFERRAL_H
#define PRELOAD_RELEASE_STACK_DEFERRAL_H

#include <stdbool.h>
#include <stdint.h>

/* Allows deferring. `wrapped_allocator.block_size` must be able to measure every block that is
 * freed. */
void deferral_start(void);

/* The calling thread has waited for this lock in a free. Never calls the allocator. */
void deferral_note_wait(uintptr_t lock);

/* Ends deferring for good, even before deferral_start(), and frees what is held. Call it with none
 * of the allocator's locks held. */
void deferral_stop(void);
bool deferral_is_stopped(void);

/* The frees that this process has deferred. */
uint64_t deferral_count(void);

/* For a child of fork(), while it has one thread. */
void deferral_after_fork(void);

#endif
