/* What the benchmark's programs share. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <errno.h>
#include <error.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("")

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline size_t count_argument(const char *text)
{
    char *end;
    size_t count = strtoul(text, &end, 10);
    if (*end || !count)
        error(2, 0, "'%s' is not a count", text);
    return count;
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, routine, argument);
    if (failure)
        error(1, failure, "cannot start a thread");
    return thread;
}

/* Runs `count` threads, each with its number as the argument, and waits for them. */
static inline void run_threads(size_t count, void *(*routine)(void *))
{
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(routine, (void *)i);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

#endif
