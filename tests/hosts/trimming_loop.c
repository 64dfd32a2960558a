/* One thread fills 4 MiB with blocks and frees them, so that glibc trims the heap and grows it
 * again in every round. No thread waits for a lock. trimming_loop ROUNDS        with 0 rounds, it
 * goes on until its stdin ends trimming_loop ROUNDS keep   frees nothing, so the heap only grows */
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/host.h"

enum {
    BLOCKS = 64,
    BLOCK_BYTES = 64 << 10,
};

static long rounds;
static bool keeps;
static void *blocks[BLOCKS];

static FRAME void fill_heap(void)
{
    for (unsigned i = 0; i < BLOCKS; i++) {
        blocks[i] = malloc(BLOCK_BYTES);
        if (!blocks[i])
            abort();
        memset(blocks[i], 1, BLOCK_BYTES);
    }
}

static FRAME void empty_heap(void)
{
    for (unsigned i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

static bool input_has_ended(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

static void *work(void *unused)
{
    for (long round = 0; rounds ? round < rounds : !input_has_ended(); round++) {
        fill_heap();
        if (!keeps)
            empty_heap();
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    keeps = argc > 2;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
