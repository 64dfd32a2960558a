/* watched THREADS: each thread allocates, and naps for 1 ms. For each line of input it prints the
 * longest time in ns that any went without doing so, since the last line. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/bench.h"

static _Atomic uint64_t longest_ns;

static void *work(void *unused)
{
    for (uint64_t last_ns = clock_ns(CLOCK_MONOTONIC);;) {
        free(malloc(5000));
        usleep(1000);
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), longest = longest_ns;
        while (now_ns - last_ns > longest &&
               !atomic_compare_exchange_weak(&longest_ns, &longest, now_ns - last_ns))
            continue;
        last_ns = now_ns;
    }
    return unused;
}

static void *answer(void *unused)
{
    while (getchar() != EOF) {
        printf("%llu\n", (unsigned long long)atomic_exchange(&longest_ns, 0));
        fflush(stdout);
    }
    exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        error(2, 0, "usage: watched THREADS");
    for (size_t count = count_argument(argv[1]); count > 1; count--)
        start_thread(work, NULL);
    start_thread(answer, NULL);
    work(NULL);
}
