/* short_waits SCENARIO RELEASE [ARGUMENT]: two threads take turns to wait briefly for each other.
 * RELEASE is the point at which the holder lets go: failure, retry or futex. A watched call prints
 * what it did as a line of JSON. The scenarios:
 *
 *     holds [LIBRARY]   watches each hold. With LIBRARY, calls its malloc past the wrapper
 *     cost KIND         watches whole calls once their stacks are hot: exact, picked or unpicked
 *     sites WEIGHT      waits at two sites, and once for long; needs libheapjam-bench.so */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/force.h"
#include "tests/support/step.h"

enum {
    WATCHED_ROUNDS = 6,
    WARMING_ROUNDS = 80,
    COST_WEIGHT = 16,
    SITE_ROUNDS_PER_WEIGHT = 160,
    COMMON_HOLD_NS = 2000,
    RARE_HOLD_NS = 12000,
    LONG_HOLD_NS = 20000000,
};

typedef void *site(enum step_role role, const struct step_plan *plan);

static enum step_release release;
static const char *scenario, *argument;
static void *(*allocate)(size_t) = malloc;
static void (*deallocate)(void *) = free;
static void (*pin_weight)(unsigned); /* see bench/fake_wait.h */
static void (*pin_pick)(bool);
static pthread_barrier_t barrier;

static __thread unsigned thread_number, round_number;
static __thread struct step_counts held, all;

#define DEFINE_SITE(name)                                                                          \
    static FRAME void *name(enum step_role role, const struct step_plan *plan)                     \
    {                                                                                              \
        step_begin(role, plan);                                                                    \
        void *block = allocate(force.bytes);                                                       \
        step_end(&held, &all);                                                                     \
        return block;                                                                              \
    }

DEFINE_SITE(common_site)
DEFINE_SITE(rare_site)
DEFINE_SITE(long_site)

static void print_counts(const char *name, const struct step_counts *counts)
{
    printf(", \"%s\": {\"instructions\": %u, \"locked\": %u, \"kernel_calls\": %u, \"lines\": [",
           name, counts->instructions, counts->locked, counts->kernel_calls);
    for (unsigned i = 0; i < counts->line_count; i++)
        printf("%s%" PRIuPTR, i ? ", " : "", counts->lines[i]);
    printf("]}");
}

static void print_call(enum step_role role)
{
    printf("{\"round\": %u, \"thread\": %u, \"role\": \"%s\"", round_number, thread_number,
           role == STEP_WAITER ? "waiter" : "holder");
    print_counts("held", &held);
    print_counts("all", &all);
    printf("}\n");
}

static FRAME void run_round(site *call_site, struct step_plan plan)
{
    enum step_role role = (++round_number + thread_number) % 2 ? STEP_WAITER : STEP_HOLDER;

    /* Pinning writes the library's data, which the holder is about to protect. */
    pthread_barrier_wait(&barrier);
    void *block = call_site(role, &plan);

    /* One at a time, so that there are no other waits. */
    for (unsigned turn = 0; turn < 2; turn++) {
        pthread_barrier_wait(&barrier);
        if (turn == thread_number && plan.watch != STEP_WATCH_NOTHING)
            print_call(role);
        if (turn == thread_number)
            deallocate(block);
    }
    pthread_barrier_wait(&barrier);
}

static void holds(void)
{
    for (unsigned i = 0; i < WATCHED_ROUNDS; i++)
        run_round(common_site, (struct step_plan){release, STEP_WATCH_HOLD, 0});
}

/* With a library that can't be pinned, the time is real and every wait is as that library likes. */
static void cost(void)
{
    bool is_exact = strcmp(argument, "exact") == 0, is_unpicked = strcmp(argument, "unpicked") == 0;

    for (unsigned i = 0; i < WARMING_ROUNDS + WATCHED_ROUNDS; i++) {
        enum step_watch watch = i < WARMING_ROUNDS ? STEP_WATCH_NOTHING : STEP_WATCH_CALL;
        if (pin_weight) {
            pin_weight(is_exact ? 1 : COST_WEIGHT);
            pin_pick(!is_unpicked);
        }
        run_round(common_site, (struct step_plan){release, watch, COMMON_HOLD_NS});
    }
}

static void sites(void)
{
    unsigned weight = (unsigned)strtoul(argument, NULL, 10),
             rounds = SITE_ROUNDS_PER_WEIGHT * weight;

    CHECK(pin_weight);
    for (unsigned i = 0; i < rounds; i++) {
        bool is_rare = i % 8 >= 6;
        pin_weight(weight);
        run_round(is_rare ? rare_site : common_site,
                  (struct step_plan){release, STEP_WATCH_NOTHING,
                                     is_rare ? RARE_HOLD_NS : COMMON_HOLD_NS});
        if (i != rounds / 2)
            continue;
        for (unsigned is_picked = 0; is_picked < 2; is_picked++) {
            pin_weight(weight);
            pin_pick(is_picked || weight == 1);
            run_round(long_site,
                      (struct step_plan){STEP_BEFORE_LONG_FUTEX, STEP_WATCH_NOTHING, LONG_HOLD_NS});
        }
    }
}

static void *take_turns(void *number)
{
    static const struct scenario scenarios[] = {{"holds", holds}, {"cost", cost}, {"sites", sites}};

    thread_number = (unsigned)(uintptr_t)number;
    step_init_thread();
    for (unsigned turn = 0; turn < 2; turn++) {
        pthread_barrier_wait(&barrier);
        if (turn != thread_number)
            continue;
        free(malloc(force.bytes)); /* A thread's first call takes locks of its own. */
        if (pin_weight) {
            pin_weight(1);
            step_simulate_counter();
        }
    }
    pthread_barrier_wait(&barrier);
    scenario_run(scenario, scenarios, COUNT_OF(scenarios));
    return NULL;
}

/* An exit would take locks too. */
static void *take_turns_and_stay(void *number)
{
    take_turns(number);
    sleep_us(UINT32_MAX);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    scenario = argv[1];
    argument = argv[3];
    release = strcmp(argv[2], "failure") == 0 ? STEP_AFTER_FAILURE
              : strcmp(argv[2], "retry") == 0 ? STEP_AFTER_RETRY
                                              : STEP_BEFORE_FUTEX;
    if (strcmp(scenario, "holds") == 0 && argument) {
        void *allocator = dlopen(argument, RTLD_NOW | RTLD_NOLOAD);
        CHECK(allocator);
        allocate = dlsym(allocator, "malloc");
        deallocate = dlsym(allocator, "free");
        CHECK(allocate != malloc);
    }
    pin_weight = dlsym(RTLD_DEFAULT, "fake_pin_weight");
    pin_pick = dlsym(RTLD_DEFAULT, "fake_pin_pick");

    force_init();
    step_init();
    void *kept = malloc(force.bytes); /* so that jemalloc keeps its slab */
    free(malloc(4 * force.bytes));    /* so that no allocator grows its heap with the lock held */
    pthread_barrier_init(&barrier, NULL, 2);
    thread_start(take_turns_and_stay, (void *)1);
    thread_join(thread_start(take_turns, (void *)0));
    free(kept);
    return 0;
}
