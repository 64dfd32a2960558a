/* Under glibc: a thread waits once for an arena of its own, which is made after the holder's. */
#include "tests/support/force.h"

static void *wait_once(void *unused)
{
    free(malloc(1));
    FORCE_MALLOC();
    return unused;
}

int main(void)
{
    force.arena = 1; /* malloc_stats() gives the newest arena this number. */
    force_init();
    thread_join(thread_start(wait_once, NULL));
    return 0;
}
