/* What a probe calls when it sees a wait or a release.
 *
 * All of it is safe under the allocator's locks and in a signal handler, and leaves errno alone.
 * Inside a wrapper, an event is only noted, and recorded when the wrapper returns. Elsewhere (at
 * thread exit, in fork, on a background thread) it is recorded at once. */
#ifndef PRELOAD_RECORD_WAIT_H
#define PRELOAD_RECORD_WAIT_H

#include "collector/locks.h"
#include "preload/state/session.h"

/* Fills in the name and whatever else is certain of a lock. While the name stays empty it is called
 * again, each time the lock's count of waits doubles, and two threads may run it at once. */
typedef void lock_describer(struct capture_lock *lock);

/* For a describer. `arena` and `block_bytes` are as in struct capture_lock. */
__attribute__((format(printf, 4, 5))) void lock_set_name(struct capture_lock *lock, unsigned arena,
                                                         size_t block_bytes, const char *format,
                                                         ...);

struct wait {
    struct capture_lock *lock; /* NULL if nothing is being recorded */
    uint64_t start_ns;
    bool is_queued;
};

/* `start_ns` is the first failure, on the monotonic clock. */
void wait_begin(struct wait *wait, const void *lock, lock_describer *describe, uint64_t start_ns);

/* The thread has just found the lock held, and goes on waiting. From the first such call, holders
 * are charged for it. */
void wait_continue(struct wait *wait);

/* The thread has the lock. */
void wait_end(struct wait *wait);

/* For a probe that sees only sleeps: each one ends in wait_pause(), which returns the moment, and
 * the last of those is given to wait_end_at() once the lock is known to be held. */
uint64_t wait_pause(struct wait *wait);
void wait_end_at(struct wait *wait, uint64_t end_ns);

/* Turns the block that the call is freeing into its size. The block must still be allocated. */
void wait_measure_block(void);

struct release {
    struct capture_lock *lock;
    struct lock_charge charge;
    uint64_t at_ns;
};

/* The record of a lock that has had a wait, or NULL. It writes nothing shared. */
static inline struct capture_lock *contended_lock(const void *lock)
{
    struct collector *collector = atomic_load_explicit(&session.collector, memory_order_acquire);
    return collector ? lock_find(collector, (uintptr_t)lock) : NULL;
}

/* These two go around the code that wakes a lock's waiters. `lock` may be NULL. */
void release_begin(struct release *release, struct capture_lock *lock);
void release_end(const struct release *release);

#endif
