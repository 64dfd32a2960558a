/* Waits whose length is the scheduler's doing, or the holder's, on one CPU.
 *
 *     scheduled SCENARIO RIVALS
 *
 * RIVALS is the number of threads that only spin on that CPU. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/force.h"

#define MILLISECOND UINT64_C(1000000)

enum {
    ROUNDS = 20,
};

static uint64_t cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void burn(uint64_t ns)
{
    for (uint64_t end_ns = cpu_ns() + ns; cpu_ns() < end_ns;)
        continue;
}

static void *rival(void *unused)
{
    for (volatile bool forever = true; forever;)
        continue;
    return unused;
}

static void hold_once(void (*while_blocked)(void))
{
    force.while_blocked = while_blocked;
    FORCE_MALLOC();
}

static void work(void)
{
    burn(150 * MILLISECOND);
}

static void holder_works(void)
{
    hold_once(work);
}

static void nap(void)
{
    sleep_us(300000);
}

/* Before its hold, the holder has been kept from the CPU for longer than that takes. */
static void holder_sleeps(void)
{
    hold_once(work);
    force.while_blocked = nap;
    FORCED(free(calloc(1, force.bytes)));
}

static void give_way(void)
{
    for (uint64_t end_ns = now_ns() + 400 * MILLISECOND; now_ns() < end_ns;)
        sched_yield();
}

static void holder_starves(void)
{
    hold_once(give_way);
}

/* SIGCONT wakes the waiter too. If it is not asleep again, it may overtake the release. */
static void stop(void)
{
    raise(SIGSTOP);
    AWAIT(thread_is_in_futex(getpid()));
}

static void process_is_stopped(void)
{
    pid_t self = getpid();

    if (fork() == 0) {
        char path[32], state = 0;
        snprintf(path, sizeof path, "/proc/%d/stat", self);
        while (state != 'T') {
            FILE *file = fopen(path, "r");
            CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
            fclose(file);
            sleep_us(1000);
        }
        sleep_us(400000);
        _exit(kill(self, SIGCONT));
    }
    hold_once(stop);
}

static pid_t waiter;

/* In this class it never takes the CPU from the holder when it wakes. */
static void demote_waiter(void)
{
    CHECK(sched_setscheduler(waiter, SCHED_BATCH, &(struct sched_param){0}) == 0);
}

static void keep_the_cpu(void)
{
    burn(20 * MILLISECOND);
}

static void waiter_starves(void)
{
    force.once_released = keep_the_cpu;
    waiter = getpid();
    for (unsigned i = 0; i < ROUNDS; i++)
        hold_once(demote_waiter);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"holder-works", holder_works},     {"holder-sleeps", holder_sleeps},
        {"holder-starves", holder_starves}, {"process-is-stopped", process_is_stopped},
        {"waiter-starves", waiter_starves},
    };

    use_one_cpu();
    force_init();
    for (unsigned i = number_argument(argc, argv, 2, 0); i; i--)
        thread_start(rival, NULL);
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
