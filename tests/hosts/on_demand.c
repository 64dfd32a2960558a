/* Answers each letter on stdin with a line, until stdin ends: w waits once, s starts a wait
 * that never ends, and m only calls the allocator. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/force.h"

static void answer(void)
{
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
}

static void answer_and_hold_on(void)
{
    answer();
    sleep_us(UINT32_MAX);
}

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

int main(void)
{
    force_init();
    for (int letter; (letter = getchar()) != EOF;) {
        force.while_blocked = letter == 's' ? answer_and_hold_on : NULL;
        if (letter == 'm')
            free(malloc(1));
        else
            wait_here();
        answer();
    }
    return 0;
}
