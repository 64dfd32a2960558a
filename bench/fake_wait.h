/* Waits that take no time, so that what remains is the cost of recording them. */
#ifndef BENCH_FAKE_WAIT_H
#define BENCH_FAKE_WAIT_H

#include <stddef.h>

/* Each acts as a malloc that waited once for `lock`. The first includes the probe's work: two clock
 * readings and the lock's record. The second starts from the finished wait. */
void *fake_whole_wait(const void *lock, size_t size);
void *fake_finished_wait(const void *lock, size_t size);

#endif
