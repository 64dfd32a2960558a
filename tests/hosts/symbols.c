/* One wait under an inlined function, under a static one that follows an exported one. The tests
 * build it in many ways, and find its lines by the comments at their ends. */
#include "tests/support/force.h"

static void *volatile block;

int exported_neighbour(int number);

int exported_neighbour(int number)
{
    return number + 1;
}

static inline __attribute__((always_inline)) void inlined_helper(void)
{
    FORCED(block = malloc(force.bytes)); /* in inlined_helper */
}

static FRAME void static_caller(void)
{
    inlined_helper(); /* in static_caller */
    free(block);
}

int main(void)
{
    force_init();
    static_caller(); /* in main */
    return 0;
}
