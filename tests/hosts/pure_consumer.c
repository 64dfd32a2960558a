/* Under jemalloc, a thread that has never allocated frees a block of 100,000 bytes, and waits once
 * for arena 0's dirty extents. Main holds them, in the hook that merges two extents. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/host.h"

enum {
    BLOCK_BYTES = 400000, /* a large block, even with pages of 64 KiB */
    BLOCKS = 8,
};

struct hooks {
    void (*others[8])(void);
    bool (*merge)(struct hooks *, void *, size_t, void *, size_t, bool, unsigned);
};

static struct hooks *original, hooks;
static _Atomic pid_t consumer;
static atomic_bool is_armed, is_held;

static bool stall_in_merge(struct hooks *own, void *first, size_t first_bytes, void *second,
                           size_t second_bytes, bool committed, unsigned arena)
{
    (void)own;
    if (atomic_exchange(&is_armed, false)) {
        is_held = true;
        AWAIT(thread_is_in_futex(consumer));
    }
    return original->merge(original, first, first_bytes, second, second_bytes, committed, arena);
}

static uint64_t threads_in_arena(void)
{
    unsigned threads = 0;
    size_t bytes = sizeof threads;
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    CHECK(mallctl("stats.arenas.0.nthreads", &threads, &bytes, NULL, 0) == 0);
    return threads;
}

static FRAME void *consume(void *block)
{
    consumer = gettid();
    AWAIT(is_held);
    free(block);
    consumer = 0;
    pause();
    return NULL;
}

int main(void)
{
    void *blocks[BLOCKS];
    size_t bytes = sizeof original;

    CHECK(mallctl("arena.0.extent_hooks", &original, &bytes, NULL, 0) == 0);
    hooks = *original;
    hooks.merge = stall_in_merge;
    CHECK(mallctl("arena.0.extent_hooks", NULL, NULL, &(struct hooks *){&hooks}, bytes) == 0);

    thread_start(consume, malloc(BLOCK_BYTES));
    AWAIT(consumer);
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(BLOCK_BYTES);
    is_armed = true;
    for (int i = 0; !is_held; i++) {
        CHECK(i < BLOCKS);
        free(blocks[i]);
    }
    AWAIT(!consumer);
    /* A thread whose state jemalloc has completed is bound to an arena. */
    printf("%lu threads\n", threads_in_arena());
    return 0;
}
