/* lock_bound THREADS PAIRS BYTES ROUNDS NEAR_NS: in each round, each thread frees and allocates
 * PAIRS blocks and does nothing else. Prints a line for each round: the distance of the cores
 * before and after, the nanoseconds that it took, and jemalloc's own count of waits, or 0. */
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/distance.h"

enum {
    LIVE_BLOCKS = 16,
    NAPS = 20,
    NAP_US = 500,
};

__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new,
                                  size_t new_size);

static size_t pairs, bytes, rounds;
static pthread_barrier_t barrier;

static void *work(void *unused)
{
    void *live[LIVE_BLOCKS] = {0};

    for (size_t round = 0; round < rounds; round++) {
        pthread_barrier_wait(&barrier);
        for (size_t i = 0; i < pairs; i++) {
            free(live[i % LIVE_BLOCKS]);
            live[i % LIVE_BLOCKS] = malloc(bytes);
        }
        pthread_barrier_wait(&barrier);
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

/* Idle virtual CPUs may be placed anew, so napping gives the other distance a chance. */
static uint64_t try_for_distance(bool far, uint64_t near_ns)
{
    uint64_t distance = distance_ns();
    for (unsigned i = 0; i < NAPS && (distance >= near_ns) != far; i++) {
        usleep(NAP_US);
        distance = distance_ns();
    }
    return distance;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        error(2, 0, "usage: lock_bound THREADS PAIRS BYTES ROUNDS NEAR_NS");
    size_t count = count_argument(argv[1]);
    pthread_t threads[count];
    pairs = count_argument(argv[2]);
    bytes = count_argument(argv[3]);
    rounds = count_argument(argv[4]);

    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(work, NULL);
    for (size_t round = 0; round < rounds; round++) {
        uint64_t waits = jemalloc_waits();
        uint64_t before = try_for_distance(round % 4 != 0, count_argument(argv[5]));
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        uint64_t taken = clock_ns(CLOCK_MONOTONIC) - start;
        uint64_t after = distance_ns();
        printf("%lu %lu %lu %lu\n", before, after, taken, jemalloc_waits() - waits);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
