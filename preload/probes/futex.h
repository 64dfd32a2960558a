/* For allocators whose locks sleep through syscall(SYS_futex): sees those sleeps and wakes. */
#ifndef PRELOAD_PROBES_FUTEX_H
#define PRELOAD_PROBES_FUTEX_H

#include "preload/record/wait.h"

/* Records the sleeps on a lock as a wait. Short spins go unseen. The lock must be of the usual
 * kind, where a thread that slept calls FUTEX_WAKE when it unlocks: that ends its wait. Returns 0
 * or -errno. */
int futex_watch(const struct allocator *allocator);

/* For a probe that sees the start and end of a wait itself: the calling thread's sleeps are part of
 * this wait, until the call with NULL. */
void futex_within(struct wait *wait);

#endif
