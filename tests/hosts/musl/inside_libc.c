/* inside_libc SCENARIO: what a tracer could get wrong under musl alone. */
#include <dlfcn.h>
#include <limits.h>
#include <regex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/support/force.h"

#define THROUGH(name, call)                                                                        \
    static FRAME void through_##name(void)                                                         \
    {                                                                                              \
        FORCED(call);                                                                              \
    }

static char *text;
static size_t room;
static FILE *file;
static regex_t pattern;

static FRAME int compare(const void *left, const void *right)
{
    free(malloc(force.bytes));
    return *(const int *)left - *(const int *)right;
}

THROUGH(strdup, text = strdup("text"))
THROUGH(asprintf, CHECK(asprintf(&text, "%d %s", 1, "text") > 0))
THROUGH(fopen, file = fopen("/proc/self/maps", "r"))
THROUGH(getline, CHECK(getline((text = NULL, &text), &room, file) > 0))
THROUGH(regcomp, CHECK(regcomp(&pattern, "a(b|c)*d", REG_EXTENDED) == 0))
THROUGH(qsort, qsort((int[]){3, 1, 2}, 3, sizeof(int), compare))

static FRAME void *call_all(void *unused)
{
    through_strdup();
    through_asprintf();
    through_fopen();
    through_getline();
    through_regcomp();
    through_qsort();
    return unused;
}

/* musl has no unwind tables. */
static void callers(void)
{
    force_init();
    thread_join(thread_start(call_all, NULL));
}

static long faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* It doesn't touch a large block, and clears any other. */
static void clearing(void)
{
    become_threaded();
    for (size_t bytes = 1; bytes < 1 << 20; bytes += bytes / 8 + 1) {
        char *kept = malloc(bytes);
        for (unsigned round = 0; round < 20; round++) {
            char *block = calloc(bytes, 1);
            CHECK(!block[0] && memcmp(block, block + 1, bytes - 1) == 0);
            free(memset(block, 0xff, bytes));
        }
        free(kept);
    }
    long before = faults();
    free(calloc(1, 1 << 30));
    CHECK(faults() - before < 1000);
}

/* Prints how many MiB are resident after 200 MB of blocks that share mappings. */
static void sparse(void)
{
    struct rusage usage;

    for (unsigned i = 0; i < 2000; i++)
        *(volatile char *)calloc(100000, 1) = 1;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss >> 10);
}

static atomic_bool has_fired;

static FRAME void on_timer(__attribute__((unused)) union sigval value)
{
    FORCED(free(malloc(force.bytes)));
    has_fired = true;
}

/* libc starts this thread itself. */
static void small_timer_stack(void)
{
    pthread_attr_t attributes;
    timer_t timer;

    force_init();
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = on_timer,
                             .sigev_notify_attributes = &attributes};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
    while (!has_fired)
        sched_yield();
}

/* A program may ask whether glibc's functions are there. */
static void names(void)
{
    static const char *const list[] = {"malloc_trim", "mallinfo2",   "mallopt",
                                       "pvalloc",     "dlmopen",     "tgkill",
                                       "ssignal",     "sysv_signal", "malloc"};

    for (size_t i = 0; i < COUNT_OF(list); i++)
        printf("%s: %d\n", list[i], dlsym(RTLD_DEFAULT, list[i]) != NULL);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"callers", callers},
                                                {"clearing", clearing},
                                                {"names", names},
                                                {"sparse", sparse},
                                                {"timer", small_timer_stack}};

    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
