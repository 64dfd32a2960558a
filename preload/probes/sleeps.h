/* Sees an allocator sleep on a pthread mutex, or through syscall(SYS_futex). Short spins go unseen.
 * Only the calls from `allocator->code` count, and any number of allocators may be watched.
 *
 * A sleep that is counted here makes the coverage partial: where it was none something is seen
 * after all, and where it was full the probe has missed a wait. */
#ifndef PRELOAD_PROBES_SLEEPS_H
#define PRELOAD_PROBES_SLEEPS_H

#include "preload/record/wait.h"

/* For an allocator of whose locks nothing is known, so that each sleep is a wait. Returns the
 * coverage to start with: partial if it has mutexes. Importing syscall() says nothing. */
enum coverage sleeps_watch(struct allocator *allocator);

/* The same for one whose futexes are locks of the usual kind, where a thread that slept calls
 * FUTEX_WAKE when it unlocks. Its sleeps until then are one wait. Returns 0 or -errno. */
int sleeps_watch_futex_locks(struct allocator *allocator);

/* For a probe that sees the start and end of a wait itself: the calling thread's sleeps on futexes
 * are part of this wait. Returns what to pass at its end, since a signal handler may wait too. */
struct wait *sleeps_within(struct wait *wait);

#endif
