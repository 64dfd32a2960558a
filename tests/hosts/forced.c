/* forced [WAITS [HOLD_MS]]: waits that often in malloc, and prints how long it really took. */
#include "tests/support/force.h"

static FRAME void wait_in_malloc(void)
{
    force_begin();
    void *block = malloc(force.bytes); /* the waiting line */
    force_end();
    free(block);
}

static FRAME void wait_often(unsigned waits)
{
    for (unsigned i = 0; i < waits; i++)
        wait_in_malloc();
}

int main(int argc, char **argv)
{
    force_init();
    force.hold_ms = number_argument(argc, argv, 2, 0);
    wait_often(number_argument(argc, argv, 1, 7));
    force_print();
    return 0;
}
