/* deferring SCENARIO [BYTES]: frees blocks while their lock is busy, and checks by the allocator's
 * own statistics that each reaches it once. Those count cached blocks as in use.
 * Compile: -Wno-deprecated-declarations */
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    BLOCKS = 6000,
    BLOCKS_AT_FORK = 100,
    STRESS_THREADS = 4,
    STRESS_HOLDS = 50,
    HOLDS_PER_FORK = 10,
    BATCH = 32,
    QUIET_PAIRS = 4096,
    WATCHED_BYTE = 100,
};

__attribute__((weak)) void dallocx(void *block, int flags);

static void *blocks[BLOCKS];
static atomic_uint frees_returned, frees_without_waiting;

/* One wait in free teaches the release stack which lock to watch. */
static void prepare(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        blocks[i] = malloc(force.bytes);
    void *block = malloc(force.bytes);
    FORCED(free(block));
}

static size_t live_bytes(void)
{
    size_t allocated, bytes = sizeof allocated;
    if (!mallctl)
        return (size_t)mallinfo().uordblks;
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    CHECK(mallctl("stats.allocated", &allocated, &bytes, NULL, 0) == 0);
    return allocated;
}

static void note_progress(void)
{
    frees_without_waiting = frees_returned;
}

/* Prints how many frees returned before one had to wait. */
static void fill_up(void)
{
    size_t live = live_bytes();
    prepare(BLOCKS);
    force.while_blocked = note_progress;
    force_begin();
    for (; frees_returned < BLOCKS; frees_returned++)
        free(blocks[frees_returned]);
    force_end();
    CHECK(live_bytes() == live);
    printf("%u\n", frees_without_waiting);
}

/* The first free after a quiet time waits, and those after it are deferred again. */
static void fill_up_after_quiet(void)
{
    prepare(0);
    for (unsigned i = 0; i < QUIET_PAIRS; i++)
        free(malloc(1));
    fill_up();
}

/* Prints a byte of a block after its free has returned, and once the lock is free again. */
static void watch_byte(void)
{
    prepare(2); /* The second block keeps the first from merging with the top of the heap. */
    volatile unsigned char *byte = (unsigned char *)blocks[0] + WATCHED_BYTE;
    *byte = 1;
    force_begin();
    free(blocks[0]);
    unsigned after_free = *byte;
    void *larger = malloc(2 * force.bytes);
    force_end();
    free(larger);
    printf("%u %u\n", after_free, *byte);
}

static atomic_bool has_freed;

static void *free_without_allocating(void *unused)
{
    FORCED(free(blocks[0]));
    force_begin();
    free(blocks[1]);
    /* This ends the hold, and is no allocation. */
    dallocx(blocks[2], 0);
    force_end();
    has_freed = true;
    pause();
    return unused;
}

/* Prints how many threads jemalloc has set up in full, apart from main and the holder. */
static void consume(void)
{
    unsigned threads;
    size_t bytes = sizeof threads;

    CHECK(mallctl);
    for (unsigned i = 0; i < 3; i++)
        blocks[i] = malloc(force.bytes);
    thread_start(free_without_allocating, NULL);
    AWAIT(has_freed);
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    CHECK(mallctl("stats.arenas.0.nthreads", &threads, &bytes, NULL, 0) == 0);
    printf("%u\n", threads - 2);
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Parent and child each own a copy of the deferred blocks, and one later call returns them. */
static void across_fork(void)
{
    size_t live = live_bytes();
    prepare(BLOCKS_AT_FORK);
    size_t usable = malloc_usable_size(blocks[0]);
    force_begin();
    for (unsigned i = 0; i < BLOCKS_AT_FORK; i++)
        free(blocks[i]);
    pid_t child = fork();
    free(malloc(1));
    /* Under jemalloc the holder still has a block. */
    CHECK(live_bytes() - live == (mallctl ? usable : 0));
    if (!child)
        _exit(0);
    force_end();
    reap(child);
}

static uintptr_t *_Atomic mailboxes[BATCH];
static atomic_bool stopping;

/* A block holds its own address, which a premature free or reuse would overwrite. */
static void check_and_free(uintptr_t *block)
{
    CHECK(!block || (block[0] == (uintptr_t)block && block[1] == (uintptr_t)block));
    free(block);
}

static void *trade_blocks(void *unused)
{
    while (!stopping) {
        uintptr_t *batch[BATCH];
        for (unsigned i = 0; i < BATCH; i++) {
            uintptr_t *block = malloc(i % 4 ? force.bytes : 16U << i / 4);
            block[0] = block[1] = (uintptr_t)block;
            batch[i] = atomic_exchange(&mailboxes[i], block);
        }
        for (unsigned i = 0; i < BATCH; i++)
            check_and_free(batch[i]);
    }
    return unused;
}

static void hold_during_trade(bool with_fork)
{
    /* The free either waits, and so learns the lock, or is deferred. */
    void *block = malloc(force.bytes);
    FORCED((free(block), block = malloc(force.bytes)));
    free(block);
    if (!with_fork)
        return;
    pid_t child = fork();
    if (!child) {
        free(malloc(force.bytes));
        _exit(0);
    }
    reap(child);
}

static size_t live_after_trading(void)
{
    pthread_t threads[STRESS_THREADS];
    stopping = false;
    for (unsigned i = 0; i < STRESS_THREADS; i++)
        threads[i] = thread_start(trade_blocks, NULL);
    for (unsigned i = 0; i < STRESS_HOLDS; i++)
        hold_during_trade(i % HOLDS_PER_FORK == 0);
    stopping = true;
    for (unsigned i = 0; i < STRESS_THREADS; i++)
        thread_join(threads[i]);
    for (unsigned i = 0; i < BATCH; i++)
        check_and_free(atomic_exchange(&mailboxes[i], NULL));
    return live_bytes();
}

/* The first round leaves libc's own blocks for the threads, which the second reuses. */
static void stress(void)
{
    size_t live = live_after_trading();
    CHECK(live_after_trading() == live);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fill-up", fill_up},         {"fill-up-after-quiet", fill_up_after_quiet},
        {"watch-byte", watch_byte},   {"consume", consume},
        {"across-fork", across_fork}, {"stress", stress},
    };
    force_init();
    force.bytes = number_argument(argc, argv, 2, (unsigned)force.bytes);
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
