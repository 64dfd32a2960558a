/* record finished|whole|alternating THREADS WAITS: prints the CPU nanoseconds that recording one
 * wait takes, under a stack of 32 frames that every thread shares. `alternating` goes round
 * more such stacks than a thread remembers, so each has to be walked. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "bench/bench.h"
#include "bench/fake_wait.h"

enum {
    FRAMES = 32,
    SITES = 8,
    OUTER_FRAMES = 4, /* clone3, start_thread, work and a branch */
};

static void *(*wait_once)(const void *, size_t);
static size_t waits;
static _Atomic uint64_t total_ns;
static __thread int lock;

/* NOLINTNEXTLINE(misc-no-recursion): the depth is the point */
static NOINLINE void descend(unsigned frames, size_t count, void *(*wait)(const void *, size_t))
{
    if (frames > 1) {
        descend(frames - 1, count, wait);
    } else {
        for (size_t i = 0; i < count; i++)
            wait(&lock, 2000);
    }
    KEEP_FRAME();
}

static NOINLINE void branch(size_t turns, size_t count, void *(*wait)(const void *, size_t))
{
    for (size_t i = 0; i < turns; i++) {
#pragma GCC unroll 8
        for (int site = 0; site < SITES; site++)
            descend(FRAMES - OUTER_FRAMES, count, wait);
    }
    KEEP_FRAME();
}

static void *nothing(const void *unused, size_t size)
{
    (void)unused, (void)size;
    return NULL;
}

static void *work(void *alternates)
{
    size_t turns = alternates ? waits / SITES : 1, count = alternates ? 1 : waits / SITES;
    uint64_t moments[3];

    /* The same calls with nothing to record are taken off. */
    for (int pass = 0; pass < 2; pass++) {
        moments[pass] = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        branch(turns, count, pass ? wait_once : nothing);
    }
    moments[2] = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    total_ns += (moments[2] - moments[1]) - (moments[1] - moments[0]);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        error(2, 0, "usage: record finished|whole|alternating THREADS WAITS");
    wait_once = strcmp(argv[1], "whole") == 0 ? fake_whole_wait : fake_finished_wait;
    waits = count_argument(argv[3]);

    size_t count = count_argument(argv[2]);
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(work, strcmp(argv[1], "alternating") == 0 ? argv : NULL);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.1f\n", (double)total_ns / (double)(count * waits));
    return 0;
}
