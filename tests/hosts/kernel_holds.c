/* kernel_holds trims|merges: one wait under glibc, behind a hold that ends in brk(). The holder
 * starts by merging the fastbins, and stops at a block in them until the waiter sleeps. */
#include <malloc.h>
#include <sys/prctl.h>

#include "tests/support/force.h"

#define MIB ((size_t)1 << 20)

enum {
    SMALL_BYTES = 100,
    MERGING_MS = 300,
};

static void *volatile kept; /* a block that is never freed */

/* Leaves a page that has only blocks in a fastbin, and sets the trap there. */
static void stall_in_merging(void)
{
    static char *blocks[4096];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK(blocks[i] = malloc(SMALL_BYTES));
    CHECK(kept = malloc(SMALL_BYTES));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
    char *middle = blocks[COUNT_OF(blocks) / 2];
    force_stall_at(middle - (uintptr_t)middle % PAGE);
}

static FRAME void give_back(void)
{
    stall_in_merging();
    malloc_trim(0);
}

/* The hold is over once the kernel has taken back all these pages. */
static void trims(void)
{
    char *block = malloc(512 * MIB);

    CHECK(block);
    for (size_t at = 0; at < 512 * MIB; at += PAGE)
        block[at] = 1;
    free(block);
    force.hold = give_back;
    FORCE_MALLOC();
}

static FRAME void merge_and_grow(void)
{
    CHECK(kept = malloc(4 * MIB));
}

static void stall_and_grow(void)
{
    stall_in_merging();
    merge_and_grow();
}

static void merges(void)
{
    force.hold = stall_and_grow;
    force.hold_ms = MERGING_MS;
    FORCE_MALLOC();
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"trims", trims}, {"merges", merges}};

    /* Huge pages would be given back in no time. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    CHECK(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, -1));
    force_init();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
