/* causes SCENARIO: for each finding, contention that has that cause, and some that nearly has. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tests/support/force.h"

#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x80
#endif

enum {
    THREADS = 4,
    HOLD_MS = 20,
    WAITS_EACH = 6, /* so that all threads together have enough to show a pattern */
    BLOCKS = 2000,
    FORCED_FREES = 24,
    BATCH = 64, /* more than a thread cache holds of one size */
    SLEEPS = 100,
    STARVED_NS = 100000000,
    DILUTION = 150,
};

static void *blocks[BLOCKS];

static unsigned waits_each = WAITS_EACH;

static void *wait_in_malloc(void *unused)
{
    for (unsigned i = 0; i < waits_each; i++)
        FORCE_MALLOC();
    return unused;
}

static void threads_allocate(void)
{
    force_init();
    for (unsigned i = 0; i < THREADS; i++)
        thread_join(thread_start(wait_in_malloc, NULL));
}

static void one_thread_allocates(void)
{
    force_init();
    for (unsigned i = 0; i < THREADS; i++)
        wait_in_malloc(NULL);
}

static void threads_allocate_and_idle(void)
{
    force.hold_ms = 1;
    waits_each = 1;
    threads_allocate();
    sleep_us((unsigned)(force.most_ns / 1000 * DILUTION));
}

static void allocate_blocks(void)
{
    for (unsigned i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(force.bytes);
}

static FRAME void *free_blocks(void *unused)
{
    for (unsigned i = FORCED_FREES; i < BLOCKS; i++)
        free(blocks[i]);
    for (unsigned i = 0; i < FORCED_FREES; i++)
        FORCED(free(blocks[i]));
    return unused;
}

static void another_thread_frees(void)
{
    force_init();
    allocate_blocks();
    thread_join(thread_start(free_blocks, NULL));
}

static void *free_two_blocks(void *unused)
{
    FORCED(free(blocks[0]));
    FORCED(free(blocks[1]));
    return unused;
}

static void another_thread_frees_twice(void)
{
    force_init();
    allocate_blocks();
    thread_join(thread_start(free_two_blocks, NULL));
}

static void the_same_thread_frees(void)
{
    force_init();
    allocate_blocks();
    free_blocks(NULL);
}

/* For `heapjam attach`, which comes between the two. */
static void frees_its_blocks_when_told(void)
{
    char letter;

    force_init();
    allocate_blocks();
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &letter, 1) == 1);
    free_blocks(NULL);
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3 && read(STDIN_FILENO, &letter, 1) == 0);
}

static void *wait_on_cpus(void *cpus)
{
    CHECK(sched_setaffinity(0, sizeof(cpu_set_t), cpus) == 0);
    return wait_in_malloc(NULL);
}

/* As OpenMP does it, if it is told to bind its threads. */
static void main_thread_is_pinned(void)
{
    cpu_set_t all;

    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    use_one_cpu();
    force_init();
    thread_join(thread_start(wait_on_cpus, &all));
}

/* While the machine is suspended the CPU's counter runs on, and the monotonic clock does not. A
 * time namespace that takes a sleep back looks the same. */
static void waits_after_suspend(void)
{
    force_init();
    FORCE_MALLOC();
    force_finish();
    sleep_us(1000000);
    CHECK(unshare(CLONE_NEWTIME) == 0);
    CHECK(dprintf(open("/proc/self/timens_offsets", O_WRONLY), "monotonic -1 0\n") > 0);
    /* The holder may not have left the process yet. */
    int clocks = open("/proc/self/ns/time_for_children", O_RDONLY);
    while (setns(clocks, CLONE_NEWTIME) != 0)
        CHECK(errno == EUSERS);
    force_init();
    wait_in_malloc(NULL);
    force_print();
}

static long last_sleep;

static long sleeps_so_far(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_nvcsw;
}

/* Only a lock puts these threads to sleep, so one that was left alone would never end. They all
 * stop at the same count of the process's sleeps. */
static void *run_until_often_asleep(void *bytes)
{
    while (sleeps_so_far() < last_sleep) {
        for (unsigned round = 0; round < BATCH; round++) {
            void *batch[BATCH];
            for (unsigned i = 0; i < BATCH; i++)
                batch[i] = malloc((size_t)bytes);
            for (unsigned i = 0; i < BATCH; i++)
                free(batch[i]);
        }
    }
    return NULL;
}

/* On one CPU, waiting starts only when a thread is preempted with the lock held. */
static void crowd_one_cpu(size_t bytes)
{
    pthread_t threads[THREADS];

    use_one_cpu();
    last_sleep = sleeps_so_far() + SLEEPS;
    for (unsigned i = 0; i < THREADS; i++)
        threads[i] = thread_start(run_until_often_asleep, (void *)bytes);
    for (unsigned i = 0; i < THREADS; i++)
        thread_join(threads[i]);
}

static void small_blocks(void)
{
    crowd_one_cpu(500);
}

static void large_blocks(void)
{
    crowd_one_cpu(1500);
}

static void *hog(void *unused)
{
    for (volatile bool forever = true; forever;)
        continue;
    return unused;
}

static void stay_ready_but_give_way(void)
{
    for (uint64_t end_ns = now_ns() + STARVED_NS; now_ns() < end_ns;)
        sched_yield();
}

static void starve_the_holder(void)
{
    use_one_cpu();
    for (unsigned i = 0; i < THREADS; i++)
        thread_start(hog, NULL);
    force.hold_ms = 0;
    force.while_blocked = stay_ready_but_give_way;
}

static void holder_starves(void)
{
    starve_the_holder();
    waits_each = 1;
    one_thread_allocates();
}

static void threads_allocate_and_holder_starves(void)
{
    starve_the_holder();
    threads_allocate();
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"threads-allocate", threads_allocate},
        {"one-thread-allocates", one_thread_allocates},
        {"threads-allocate-and-idle", threads_allocate_and_idle},
        {"another-thread-frees", another_thread_frees},
        {"another-thread-frees-twice", another_thread_frees_twice},
        {"the-same-thread-frees", the_same_thread_frees},
        {"holder-starves", holder_starves},
        {"threads-allocate-and-holder-starves", threads_allocate_and_holder_starves},
        {"frees-its-blocks-when-told", frees_its_blocks_when_told},
        {"main-thread-is-pinned", main_thread_is_pinned},
        {"waits-after-suspend", waits_after_suspend},
        {"small-blocks", small_blocks},
        {"large-blocks", large_blocks},
    };
    force.hold_ms = HOLD_MS;
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
