/* One wait in each of malloc, calloc, realloc and free, for builds in which they bypass heapjam's
 * wrappers. The name of the function that calls malloc only looks like an allocator's. */
#include "tests/hosts/tail_calls.h"
#include "tests/support/force.h"

static void *volatile block;

static FRAME void zmalloc(void)
{
    FORCED(block = malloc(force.bytes));
}

/* As link-time optimisation leaves one of jemalloc's entry points. */
#ifdef INLINED_ENTRY
static inline __attribute__((always_inline)) void *je_calloc_with_usize(size_t bytes)
{
    return calloc(1, bytes);
}
#define CALLOC(bytes) je_calloc_with_usize(bytes)
#else
#define CALLOC(bytes) calloc(1, bytes)
#endif

static FRAME void call_calloc(void)
{
    FORCED(block = CALLOC(force.bytes));
}

static FRAME void call_realloc(void)
{
    void *small = malloc(1);
    void *neighbour = malloc(1);
    FORCED(block = realloc(small, force.bytes));
    free(neighbour);
}

static JUMPER void jump_to_free(void)
{
    free(block);
}

int main(void)
{
    force_init();
    zmalloc();
    free(block);
    call_calloc();
    free(block);
    call_realloc();
    FORCED(jump_to_free());
    return 0;
}
