/* loop pairs|batches|mutex COUNT: work on one thread that never meets another. Prints the CPU
 * nanoseconds that it took. callgrind counts each of the measured_ functions by itself. */
#include <stdio.h>
#include <string.h>

#include "bench/bench.h"

enum {
    BATCH = 4, /* fits every allocator's thread cache */
    BLOCK_BYTES = 64,
};

static size_t count;
static void *blocks[BATCH];

static NOINLINE void measured_malloc(void)
{
    for (int i = 0; i < BATCH; i++)
        blocks[i] = malloc(BLOCK_BYTES);
}

static NOINLINE void measured_free(void)
{
    for (int i = 0; i < BATCH; i++)
        free(blocks[i]);
}

static NOINLINE void measured_mutex(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    if (pthread_mutex_trylock(&mutex) == 0)
        pthread_mutex_unlock(&mutex);
}

static void *work(void *mode)
{
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    if (strcmp(mode, "pairs") == 0) {
        for (size_t i = 0; i < count; i++)
            free(malloc(BLOCK_BYTES));
    } else if (strcmp(mode, "batches") == 0) {
        for (size_t i = 0; i < count; i += BATCH) {
            measured_malloc();
            measured_free();
        }
    } else {
        for (size_t i = 0; i < count; i++)
            measured_mutex();
    }
    printf("%lu\n", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        error(2, 0, "usage: loop pairs|batches|mutex COUNT");
    count = count_argument(argv[2]);
    pthread_join(start_thread(work, argv[1]), NULL);
    return 0;
}
