/* contend own|handed THREADS BLOCKS BYTES: each thread allocates BLOCKS blocks of up to twice BYTES
 * and fills up to 16 KiB of each. With `own` it frees them itself; with `handed` a consumer thread
 * of its own does. Prints the nanoseconds that it took. */
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "bench/bench.h"

enum {
    LIVE_BLOCKS = 64,
    FILLED_BYTES = 16 << 10,
    RING_SLOTS = 1024,
    THREADS_MAX = 64,
};

static size_t blocks, bytes;
static void *_Atomic rings[THREADS_MAX][RING_SLOTS];

static void *new_block(size_t number)
{
    size_t size = bytes + number * 2654435761 % bytes;
    void *block = malloc(size);
    if (!block)
        error(1, errno, "malloc");
    return memset(block, 1, size < FILLED_BYTES ? size : FILLED_BYTES);
}

static void *work_alone(void *unused)
{
    static __thread void *live[LIVE_BLOCKS];

    for (size_t i = 0; i < blocks; i++) {
        free(live[i % LIVE_BLOCKS]);
        live[i % LIVE_BLOCKS] = new_block(i);
    }
    return unused;
}

static void *work_in_pairs(void *argument)
{
    size_t number = (size_t)argument;
    bool produces = number % 2;

    for (size_t i = 0; i < blocks; i++) {
        void *_Atomic *slot = &rings[number / 2][i % RING_SLOTS];
        while ((*slot != NULL) == produces)
            sched_yield();
        if (!produces)
            free(*slot);
        atomic_store_explicit(slot, produces ? new_block(i) : NULL, memory_order_release);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 5 || count_argument(argv[2]) > THREADS_MAX)
        error(2, 0, "usage: contend own|handed THREADS BLOCKS BYTES, with up to 64 threads");
    size_t threads = count_argument(argv[2]);
    blocks = count_argument(argv[3]);
    bytes = count_argument(argv[4]);

    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    if (strcmp(argv[1], "own") == 0)
        run_threads(threads, work_alone);
    else
        run_threads(2 * threads, work_in_pairs);
    printf("%lu\n", clock_ns(CLOCK_MONOTONIC) - start);
    return 0;
}
