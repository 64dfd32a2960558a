/* The other half of the host tail_calls. */
#include <stdlib.h>

#include "tests/hosts/tail_calls.h"

volatile int marks;

JUMPER void far_release(void *block)
{
    marks += 1;
    free(block); /* in far_release */
}

void far_release_in_frame(void *block)
{
    free(block);
    marks += 8;
}
