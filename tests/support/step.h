/* Makes one short wait, by running two threads one instruction at a time:
 *
 * 1. The holder runs its allocator call until it has the lock, and stops.
 * 2. The waiter runs its call until the chosen point after its first failure, and stops.
 * 3. The holder finishes its call, and then the waiter does.
 *
 * Only one of them runs at a time, so the machine's load changes nothing. It takes over SIGTRAP and
 * SIGSEGV. The one instruction that follows a system call is seen only if it writes a table. */
#ifndef TESTS_SUPPORT_STEP_H
#define TESTS_SUPPORT_STEP_H

#include "tests/support/host.h"

enum step_role {
    STEP_HOLDER,
    STEP_WAITER,
};

/* Where the waiter is when the holder lets go. */
enum step_release {
    STEP_AFTER_FAILURE,     /* its first attempt has just failed */
    STEP_AFTER_RETRY,       /* its second pthread_mutex_trylock() has failed too */
    STEP_BEFORE_FUTEX,      /* it is about to sleep, and the kernel will find the lock free */
    STEP_BEFORE_LONG_FUTEX, /* the same, after it has slept through any timeouts under 1 ms */
};

/* How much of each call is watched. */
enum step_watch {
    STEP_WATCH_NOTHING,
    STEP_WATCH_HOLD, /* until the thread has released the lock */
    STEP_WATCH_CALL,
};

enum {
    STEP_LINES_MAX = 256
};

struct step_counts {
    unsigned instructions;
    unsigned locked;       /* in heapjam's library, and not on the allocator's lock */
    unsigned kernel_calls; /* system calls, and entries to the vDSO, from anywhere */
    unsigned line_count;
    uintptr_t lines[STEP_LINES_MAX]; /* cache lines written, in the library's data and tables */
};

struct step_plan {
    enum step_release release;
    enum step_watch watch;
    uint64_t hold_ticks; /* that the simulated counter advances while the waiter waits */
};

/* Finds the lock that malloc(force.bytes) takes, with one forced wait. Call force_init() first. */
void step_init(void);

/* Each of the two threads calls this once. */
void step_init_thread(void);

/* From now on the calling thread reads a simulated cycle counter, which advances by one at each
 * reading, by a plan's hold_ticks, and by the nanoseconds of a timeout that is slept through. */
void step_simulate_counter(void);

/* Both threads put these around their call, with the same plan. step_end() returns when both calls
 * have ended. `held` is what the thread did while it had the lock. */
void step_begin(enum step_role role, const struct step_plan *plan);
void step_end(struct step_counts *held, struct step_counts *all);

#endif
