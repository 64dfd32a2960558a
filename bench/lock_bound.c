/* lock_bound THREADS PAIRS BYTES: each thread frees and allocates PAIRS blocks and does nothing
 * else. Prints the nanoseconds that it took, and jemalloc's own count of waits, or 0. */
#include <stdio.h>

#include "bench/bench.h"

enum {
    LIVE_BLOCKS = 16
};

__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new,
                                  size_t new_size);

static size_t pairs, bytes;

static void *work(void *unused)
{
    void *live[LIVE_BLOCKS] = {0};

    for (size_t i = 0; i < pairs; i++) {
        free(live[i % LIVE_BLOCKS]);
        live[i % LIVE_BLOCKS] = malloc(bytes);
    }
    for (size_t i = 0; i < LIVE_BLOCKS; i++)
        free(live[i]);
    return unused;
}

/* Those for the bins of all arenas, which are the only locks that this loop needs. */
static uint64_t jemalloc_waits(void)
{
    static const char *const kinds[] = {"num_spin_acq", "num_wait"};
    uint64_t total = 0, value = 1;
    size_t size = sizeof value;

    if (!mallctl || mallctl("epoch", NULL, NULL, &value, size) != 0)
        return 0;
    for (unsigned i = 0;; i++) {
        char name[80];
        snprintf(name, sizeof name, "stats.arenas.4096.bins.%u.mutex.%s", i / 2, kinds[i % 2]);
        if (mallctl(name, &value, &size, NULL, 0) != 0)
            return total;
        total += value;
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        error(2, 0, "usage: lock_bound THREADS PAIRS BYTES");
    pairs = count_argument(argv[2]);
    bytes = count_argument(argv[3]);

    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    run_threads(count_argument(argv[1]), work);
    uint64_t taken = clock_ns(CLOCK_MONOTONIC) - start;
    printf("%lu %lu\n", taken, jemalloc_waits());
    return 0;
}
