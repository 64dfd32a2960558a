/* stacks COUNT: records that many distinct stacks of 32 frames, through 256 functions, and prints
 * the monotonic time in nanoseconds at which it returns from main. */
#include <stdio.h>

#include "bench/bench.h"
#include "bench/fake_wait.h"

enum {
    FRAMES = 32,
    OUTER_FRAMES = 3, /* clone3, start_thread and work */
};

typedef void step_function(uint64_t path, unsigned frames);
static step_function *const steps[256];
static size_t count;

static inline __attribute__((always_inline)) void step(uint64_t path, unsigned frames)
{
    path = path * 6364136223846793005 + 1442695040888963407;
    if (frames > 1)
        steps[path >> 56](path, frames - 1);
    else
        fake_whole_wait(&count, 2000);
}

#define DEFINE(name)                                                                               \
    static void step_##name(uint64_t path, unsigned frames)                                        \
    {                                                                                              \
        step(path, frames);                                                                        \
        __asm__ volatile("# " #name);                                                              \
    }
#define LIST(name) step_##name,
#define FOUR(x, name) x(name##0) x(name##1) x(name##2) x(name##3)
#define SIXTEEN(x, name) FOUR(x, name##0) FOUR(x, name##1) FOUR(x, name##2) FOUR(x, name##3)
#define MANY(x, name)                                                                              \
    SIXTEEN(x, name##0) SIXTEEN(x, name##1) SIXTEEN(x, name##2) SIXTEEN(x, name##3)
#define ALL(x) MANY(x, a) MANY(x, b) MANY(x, c) MANY(x, d)

ALL(DEFINE)
static step_function *const steps[256] = {ALL(LIST)};

static void *work(void *unused)
{
    for (uint64_t path = 0; path < count; path++)
        steps[0](path, FRAMES - OUTER_FRAMES);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        error(2, 0, "usage: stacks COUNT");
    count = count_argument(argv[1]);
    run_threads(1, work);
    printf("%lu\n", clock_ns(CLOCK_MONOTONIC));
    return 0;
}
