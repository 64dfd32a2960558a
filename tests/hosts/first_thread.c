/* first_thread SCENARIO: gets its second thread in an unusual way, and then waits once. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <threads.h>
#include <time.h>

#include "tests/support/force.h"

static atomic_bool has_run;

static int from_c11(void *unused)
{
    (void)unused;
    has_run = true;
    return 0;
}

static void by_c11(void)
{
    thrd_t thread;
    CHECK(thrd_create(&thread, from_c11, NULL) == thrd_success);
    CHECK(thrd_join(thread, NULL) == thrd_success);
}

/* It stays, because its exit could wait for a lock at any later time. */
static void from_timer(union sigval unused)
{
    (void)unused;
    has_run = true;
    sleep_us(UINT32_MAX);
}

static void by_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = from_timer};
    struct itimerspec at_once = {.it_value.tv_nsec = 1};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &at_once, NULL) == 0);
}

static void by_jemalloc(void)
{
    bool enabled = true;
    CHECK(mallctl("background_thread", NULL, NULL, &enabled, sizeof enabled) == 0);
    has_run = true;
}

static void already_started(void)
{
    has_run = true;
}

static void before_constructors(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "preinit") == 0)
        by_c11();
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(int, char **) = before_constructors;

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"c11", by_c11},           {"timer", by_timer},
        {"jemalloc", by_jemalloc}, {"preinit", already_started},
        {"none", already_started},
    };
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    AWAIT(has_run);
    force_init();
    wait_here();
    return 0;
}
