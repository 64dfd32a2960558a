/* Waits that take no time, so that what remains is the cost of recording them. */
#ifndef BENCH_FAKE_WAIT_H
#define BENCH_FAKE_WAIT_H

#include <stdbool.h>
#include <stddef.h>

/* Each acts as a malloc that waited once for `lock`. The first includes the probe's work: two clock
 * readings and the lock's record. The second starts from the finished wait. */
void *fake_whole_wait(const void *lock, size_t size);
void *fake_finished_wait(const void *lock, size_t size);

/* Fixes the calling thread's weight, whatever its rate of waits. The thread then takes one tick of
 * the cycle counter for a nanosecond, and skips the work that it does once a millisecond. It is for
 * a thread with a simulated counter: see tests/support/step.h. */
void fake_pin_weight(unsigned weight);

/* Decides whether the calling thread's next wait is picked to tell its holder. The weight must be
 * above 1 for it not to be. */
void fake_pin_pick(bool is_picked);

#endif
