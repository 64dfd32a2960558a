/* many_stacks STACKS LEVELS HOT_WAITS [SLOW_MS]: waits once on each of that many different stacks,
 * then often on one more, and once for long on another. Prints its resident bytes. */
#include <stdio.h>

#include "tests/support/force.h"

/* The bits of `path` choose between two call sites at each level. */
static FRAME void descend(unsigned levels, unsigned path) // NOLINT(misc-no-recursion)
{
    if (!levels) {
        FORCE_MALLOC();
    } else if (path % 2) {
        __asm__ volatile("nop"); /* These keep the compiler from merging the two calls. */
        descend(levels - 1, path / 2);
        __asm__ volatile("nop");
    } else {
        descend(levels - 1, path / 2);
    }
}

static FRAME void hot(unsigned waits)
{
    for (unsigned i = 0; i < waits; i++)
        FORCE_MALLOC();
}

static FRAME void slow(void)
{
    FORCE_MALLOC();
}

int main(int argc, char **argv)
{
    force_init();
    for (unsigned path = number_argument(argc, argv, 1, 0); path; path--)
        descend(number_argument(argc, argv, 2, 0), path);
    hot(number_argument(argc, argv, 3, 0));
    force.hold_ms = number_argument(argc, argv, 4, 0);
    if (force.hold_ms)
        slow();
    printf("%zu\n", resident_bytes());
    return 0;
}
