/* Prints the instructions in one malloc and free: before any wait, just after a free that had to
 * wait, and after a free that may have been deferred and many calls without contention. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "tests/support/force.h"

enum {
    TRAP_FLAG = 0x100,
    SAMPLES = 8,
    QUIET_PAIRS = 4096,
};

static volatile unsigned steps;

static void count_step(int signal_number)
{
    (void)signal_number;
    steps++;
}

/* While the flag is set, each instruction raises SIGTRAP. */
static FRAME void toggle_stepping(void)
{
    __asm__ volatile("pushfq; xorq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc");
}

/* The least of several, because an allocator does extra work now and then. */
static unsigned instructions(void)
{
    unsigned least = UINT_MAX;
    for (unsigned i = 0; i < SAMPLES; i++) {
        steps = 0;
        toggle_stepping();
        free(malloc(1));
        toggle_stepping();
        least = steps < least ? steps : least;
    }
    return least;
}

int main(void)
{
    signal(SIGTRAP, count_step);
    force_init();
    unsigned before_waits = instructions();

    void *block = malloc(force.bytes);
    FORCED(free(block));
    unsigned after_wait = instructions();

    block = malloc(force.bytes);
    FORCED((free(block), block = malloc(force.bytes)));
    for (unsigned i = 0; i < QUIET_PAIRS; i++)
        free(malloc(1));
    printf("%u %u %u\n", before_waits, after_wait, instructions());
    free(block);
    return 0;
}
