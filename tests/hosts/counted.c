/* Under libcounting.so: checks that a call that waits is the only one to reach the allocator, from
 * the process's first wait on, and from a new thread's. */
#include "tests/hosts/counting.h"
#include "tests/support/force.h"

static FRAME void *wait_and_count(void *unused)
{
    for (unsigned i = 0; i < 3; i++) {
        unsigned long before = counting_calls();
        void *block;
        FORCED(block = malloc(force.bytes));
        FORCED(free(block));
        CHECK(counting_calls() - before == 2);
    }
    return unused;
}

static void *in_new_thread(void *unused)
{
    free(malloc(1));
    return wait_and_count(unused);
}

int main(void)
{
    CHECK(counting_calls);
    force_init();
    wait_and_count(NULL);
    thread_join(thread_start(in_new_thread, NULL));
    return 0;
}
