/* One thread holds a lock for 20 ms at a time, while four busy threads and the main one want it.
 * Prints bounds on the waiting that this caused. */
#include "tests/support/churn.h"
#include "tests/support/force.h"

enum {
    BUSY_THREADS = 4,
    HOLDS = 15,
    HOLD_US = 20000,
    PAUSE_US = 1000,
};

static uint64_t all_blocked_ns;

static void hold_with_all_blocked(void)
{
    churn_await_blocked();
    uint64_t start_ns = now_ns();
    sleep_us(HOLD_US);
    all_blocked_ns += now_ns() - start_ns;
}

int main(void)
{
    force_init();
    force.while_blocked = hold_with_all_blocked;
    churn_start(BUSY_THREADS, force.bytes);
    for (unsigned i = 0; i < HOLDS; i++) {
        FORCE_MALLOC();
        sleep_us(PAUSE_US);
    }
    churn_stop();
    force.least_ns = (BUSY_THREADS + 1) * all_blocked_ns;
    force.most_ns *= BUSY_THREADS + 1;
    force_print();
    return 0;
}
