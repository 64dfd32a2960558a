/* sizes [BYTES]: waits to allocate a block, to free it, and to shrink another such block. */
#include "tests/support/force.h"

static FRAME void *allocate(void)
{
    void *block;
    FORCED(block = malloc(force.bytes));
    return block;
}

static FRAME void release(void *block)
{
    FORCED(free(block));
}

static FRAME void *shrink(void *block)
{
    FORCED(block = realloc(block, 1));
    return block;
}

int main(int argc, char **argv)
{
    force_init();
    force.bytes = number_argument(argc, argv, 1, (unsigned)force.bytes);
    release(allocate());
    free(shrink(malloc(force.bytes)));
    return 0;
}
