/* For allocators whose locks sleep through syscall(SYS_futex): sees those sleeps and wakes. */
#ifndef PRELOAD_PROBES_FUTEX_H
#define PRELOAD_PROBES_FUTEX_H

#include "preload/wait.h"

/* Takes the sleeps for all that can be seen of a wait. Short spins go unseen. The lock must be of
 * the usual kind, where a thread that slept calls for a wake when it unlocks: that ends its wait.
 * `may_measure` says whether a block's size can still be asked then. Returns 0 or -errno. */
int futex_watch(lock_describer *describe, bool may_measure);

/* The calling thread's sleeps belong to this wait, which the caller sees whole; NULL ends that. */
void futex_within(struct wait *wait);

#endif
