/* What the scheduler has given each thread, at a few recent moments.
 *
 * No hook sees an uncontended lock being taken, so a holder can't read its counters as its hold
 * begins, and nobody knows which thread it is. A waiter that has slept for long therefore reads
 * those of every thread. All of this is as safe as wait.h says, and moments are the capture's. */
#ifndef PRELOAD_RECORD_CENSUS_H
#define PRELOAD_RECORD_CENSUS_H

#include "preload/base/os.h"

/* Longer than a tick of the kernel, whose timer then needs no reprogramming. */
#define CENSUS_DELAY_NS (10 * MILLISECOND)

#define READY_UNKNOWN OS_NO_NUMBER

struct reading {
    uint64_t at_ns; /* 0 if there is no reading */
    uint64_t cpu_ns;
    uint64_t ready_ns; /* for which it could have run but had no CPU, or READY_UNKNOWN */
};

/* A forked child must forget what its parent read. */
void census_begin_session(void);

/* For a waiter that has slept since `since`, and was to wake at `due`. Reads every thread, unless
 * that was done recently. Returns when the waiter is due again. */
uint64_t census_take(uint64_t since, uint64_t due, uint64_t now);

struct own_readings {
    struct reading before, after; /* the nearest ones to a moment */
    struct reading now;
};

/* The calling thread's. The present one is kept for later. */
struct own_readings census_read_self(uint64_t moment);

/* For how long, between two moments at which a lock had sleepers, they were overdue. That is the
 * only sign of a process that was stopped or frozen: the counters take it for sleep. */
uint64_t census_overdue_ns(uint64_t from, uint64_t to);

#endif
