/* allocating [ROUNDS]: threads that start threads, and allocate and free blocks of many sizes. It
 * is correct under any allocator and any checking tool. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 4,
    BLOCKS = 64,
};

static unsigned long rounds = 20;

static void *allocate(void *unused)
{
    void *blocks[BLOCKS];

    for (unsigned long round = 0; round < rounds; round++) {
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = malloc(i ? 1100 + i * 200 : 300000);
        for (size_t i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    }
    return unused;
}

static void *start_another(void *unused)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, allocate, NULL) || pthread_join(thread, NULL))
        abort();
    return unused;
}

/* For a host that loads this file with dlmopen(). The first libc never learns of these threads and
 * takes the loader's locks without atomics, so starting two at once could hang. */
void allocate_in_one_thread(void);
void allocate_in_one_thread(void)
{
    start_another(NULL);
}

static void allocate_in_threads(void)
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, start_another, NULL))
            abort();
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        rounds = strtoul(argv[1], NULL, 10);
    allocate_in_threads();
    puts("done");
    return 0;
}
