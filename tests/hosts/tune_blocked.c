/* tune_blocked [LIMIT_MS]: main holds glibc's main arena until a worker has allocated, or for at
 * most LIMIT_MS. So it takes that long with one arena, and no time with more, or with another
 * allocator. */
#include <malloc.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/support/host.h"

enum {
    UNCACHED_BYTES = 5000
};

static sem_t has_arena, is_held, has_allocated, may_end;
static unsigned limit_ms;

static void *work(void *unused)
{
    free(malloc(UNCACHED_BYTES));
    sem_post(&has_arena);
    sem_wait(&is_held);
    free(malloc(UNCACHED_BYTES));
    sem_post(&has_allocated);
    sem_wait(&may_end); /* its end locks its arena, as the rest of malloc_stats() does */
    return unused;
}

/* malloc_stats() prints its first line with the main arena locked. */
static ssize_t hold(void *held, __attribute__((unused)) const char *text, size_t size)
{
    if (!*(bool *)held) {
        *(bool *)held = true;
        uint64_t end_ns = now_ns() + limit_ms * UINT64_C(1000000);
        struct timespec end = {(time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};
        sem_post(&is_held);
        sem_clockwait(&has_allocated, CLOCK_MONOTONIC, &end);
    }
    return (ssize_t)size;
}

int main(int argc, char **argv)
{
    bool held = false;
    limit_ms = number_argument(argc, argv, 1, 200);
    CHECK(!sem_init(&has_arena, 0, 0) && !sem_init(&is_held, 0, 0));
    CHECK(!sem_init(&has_allocated, 0, 0) && !sem_init(&may_end, 0, 0));
    FILE *original = stderr;
    FILE *holding = fopencookie(&held, "w", (cookie_io_functions_t){.write = hold});
    CHECK(holding && setvbuf(holding, NULL, _IONBF, 0) == 0);

    pthread_t worker = thread_start(work, NULL);
    sem_wait(&has_arena);
    stderr = holding;
    malloc_stats();
    stderr = original;
    sem_post(&is_held); /* another allocator's malloc_stats() may not use the stream */
    sem_post(&may_end);
    thread_join(worker);
    return fclose(holding);
}
