/* What a probe calls when it sees a wait.
 *
 * All of it is safe under the allocator's locks and in a signal handler, and leaves errno alone.
 * wait_begin() and wait_end() may run with the awaited lock held, so they only read the ticks and
 * write thread-local memory, unless the thread has slept. Whatever the holder must know is written
 * before that, while the thread has nothing better to do. */
#ifndef RECORD_WAIT_H
#define RECORD_WAIT_H

#include <pthread.h>

#include "preload/base/ticks.h"
#include "preload/record/record.h"

/* For a lock_describer. `arena` and `block_bytes` are as in struct capture_lock. */
__attribute__((format(printf, 4, 5))) void lock_set_name(struct capture_lock *lock, unsigned arena,
                                                         size_t block_bytes, const char *format,
                                                         ...);

/* It holds no pointer into the table, which a forked child lacks. */
struct wait {
    uintptr_t lock; /* 0 if there is no wait */
    const struct allocator *allocator;
    uint64_t start_ticks;
    uint64_t told_ticks;    /* the holders know of the wait up to here */
    uint64_t start_ns;      /* as it stands in the lock's unfinished waits */
    uint64_t due_ns;        /* when it is next to take a census */
    uint32_t session;       /* the id of the table that the next two refer to */
    bool is_unfinished;     /* it is among those */
    uint16_t queued_weight; /* with which it has joined the lock's charges, or 0 */
    uint16_t weight;        /* with which it tells holders of its first part; 0 if it doesn't */
    bool has_weight;        /* that has been drawn */
    bool is_on_mutex;
    uint32_t spins;
};

/* `start_ticks` is the first failure. */
static inline void wait_begin(struct wait *wait, const void *lock,
                              const struct allocator *allocator, uint64_t start_ticks)
{
    *wait = (struct wait){.lock = (uintptr_t)lock,
                          .allocator = allocator,
                          .start_ticks = start_ticks,
                          .told_ticks = start_ticks,
                          .weight = 1};
}

/* The thread has found the lock held again, and will go on spinning. */
void wait_spin(struct wait *wait);

/* The thread has found the lock held, and will sleep. Returns a limit for that, after which it must
 * call this again: see census.h. */
uint64_t wait_sleep(struct wait *wait);

/* The same for a lock that sleeps at once, so that most of its sleeps are short. If the limit is
 * reached, the probe must first call wait_time_out(). */
uint64_t wait_sleep_soon(struct wait *wait);
void wait_time_out(struct wait *wait);

/* These stand in for an allocator's sleep, and call wait_sleep(). The first is syscall() for a
 * futex's wait, and sets errno as that does. The second is `lock`, which is pthread_mutex_lock().
 */
long wait_on_futex(struct wait *wait, void *word, long operation, long value,
                   const struct timespec *limit, long bits);
int wait_on_mutex(struct wait *wait, pthread_mutex_t *mutex, int (*lock)(pthread_mutex_t *));

/* The thread has slept, and now finds the lock free or is about to try it. */
void wait_wake(struct wait *wait);

/* The thread has had the lock since `end_ticks`. */
void wait_end(struct wait *wait, uint64_t end_ticks);

/* Turns the block that the call is freeing into its size. The block must still be allocated. */
void wait_measure_block(void);

#endif
