/* Free-running contention: threads that allocate and free as fast as they can, in the function
 * churn(). How many waits come of it is luck, so force any wait that a test depends on. */
#ifndef TESTS_SUPPORT_CHURN_H
#define TESTS_SUPPORT_CHURN_H

#include "tests/support/host.h"

void churn_start(unsigned threads, size_t bytes);
void churn_stop(void);

/* Returns when each of the threads has been seen asleep on a lock. It doesn't allocate. */
void churn_await_blocked(void);

#endif
