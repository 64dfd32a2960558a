/* Threads that were asleep on an allocator's lock before the hooks went in. No hook sees those, and
 * a lock that is stuck would read as one with no waits. */
#ifndef PRELOAD_ATTACH_STUCK_H
#define PRELOAD_ATTACH_STUCK_H

/* Before the hooks go in: notes every thread that sleeps on a lock. */
void stuck_find(void);

/* Now and then while recording. One that has not run since is an unfinished wait from the start, if
 * an allocator knows its lock; and a wait with no stack once it has run. */
void stuck_record(void);

#endif
