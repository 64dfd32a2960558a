/* Waits once at one place in a function, and twice at another. */
#include "tests/support/force.h"

static FRAME void wait_at_either(bool first)
{
    if (first) {
        FORCE_MALLOC();
        return;
    }
    void *block;
    FORCED(block = malloc(force.bytes + 1));
    free(block);
    __asm__ volatile("nop"); /* keeps the two branches from being merged */
}

int main(void)
{
    force_init();
    for (volatile int i = 0; i < 3; i++)
        wait_at_either(i == 0);
    return 0;
}
