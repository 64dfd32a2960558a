/* deferring SCENARIO [BYTES]: frees blocks while their lock is busy, under libcounting.so. */
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/hosts/counting.h"
#include "tests/support/force.h"

enum {
    BLOCKS = 6000,
    BLOCKS_AT_FORK = 100,
    STRESS_THREADS = 4,
    STRESS_HOLDS = 50,
    HOLDS_PER_FORK = 10,
    BATCH = 32,
};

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

static unsigned still_live(unsigned count)
{
    unsigned live = 0;
    for (unsigned i = 0; i < count; i++)
        live += counting_is_live(blocks[i]);
    return live;
}

static void note_progress(void)
{
    frees_without_waiting = frees_returned;
}

/* Prints how many frees returned before one had to wait. */
static void fill_up(void)
{
    prepare(BLOCKS);
    force.while_blocked = note_progress;
    force_begin();
    for (; frees_returned < BLOCKS; frees_returned++)
        free(blocks[frees_returned]);
    force_end();
    CHECK(still_live(BLOCKS) == 0);
    printf("%u\n", frees_without_waiting);
}

/* A host may destroy an arena that it made, and any deferred blocks with it. */
static void fill_up_with_own_arena(void)
{
    unsigned arena;
    size_t bytes = sizeof arena;
    CHECK(mallctl("arenas.create", &arena, &bytes, NULL, 0) == 0);
    fill_up();
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Parent and child each own a copy of the deferred blocks, and one later call returns them. */
static void across_fork(void)
{
    prepare(BLOCKS_AT_FORK);
    force_begin();
    for (unsigned i = 0; i < BLOCKS_AT_FORK; i++)
        free(blocks[i]);
    CHECK(still_live(BLOCKS_AT_FORK) == BLOCKS_AT_FORK);
    pid_t child = fork();
    free(malloc(1));
    CHECK(still_live(BLOCKS_AT_FORK) == 0);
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

static long live_after_trading(void)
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
    return counting_live_blocks();
}

/* The first round leaves libc's own blocks for the threads, which the second reuses. */
static void stress(void)
{
    long live = live_after_trading();
    CHECK(live_after_trading() == live);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fill-up", fill_up},
        {"own-arena", fill_up_with_own_arena},
        {"across-fork", across_fork},
        {"stress", stress},
    };
    CHECK(counting_is_live);
    force_init();
    force.bytes = number_argument(argc, argv, 2, (unsigned)force.bytes);
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
