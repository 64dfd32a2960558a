/* named_locks SCENARIO: waits once for a certain lock of jemalloc or tcmalloc. Under jemalloc it
 * prints the number of that lock's arena. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    OVERSIZE = 64 << 20,
};

struct extent_hooks {
    void *(*allocate)(struct extent_hooks *, void *, size_t, size_t, bool *, bool *, unsigned);
    void *others[8];
};

static struct extent_hooks *default_hooks, stalling_hooks;
static unsigned arena;
static void *volatile grown; /* freeing it could make a second wait */

static void read_control(const char *name, void *value, size_t bytes)
{
    CHECK(mallctl(name, value, &bytes, NULL, 0) == 0);
}

static void use_new_arena(void)
{
    for (int i = 0; i < 3; i++)
        read_control("arenas.create", &arena, sizeof arena);
    CHECK(mallctl("thread.arena", NULL, NULL, &arena, sizeof arena) == 0);
    force.arena = arena;
}

static void new_arenas_bin(void)
{
    use_new_arena();
    FORCE_MALLOC();
}

/* jemalloc calls it under extent_grow. */
static void *stall_and_allocate(struct extent_hooks *hooks, void *at, size_t bytes,
                                size_t alignment, bool *zero, bool *commit, unsigned number)
{
    if (gettid() != getpid() && bytes >= OVERSIZE)
        force_stall();
    return default_hooks->allocate(hooks, at, bytes, alignment, zero, commit, number);
}

static void grow(void)
{
    grown = malloc(force.bytes);
}

static void oversize_arenas_growth(void)
{
    void *first = malloc(OVERSIZE);
    struct extent_hooks *hooks = &stalling_hooks;
    size_t bytes = sizeof arena;
    char name[48];

    CHECK(mallctl("arenas.lookup", &arena, &bytes, &first, sizeof first) == 0);
    snprintf(name, sizeof name, "arena.%u.extent_hooks", arena);
    read_control(name, &default_hooks, sizeof(void *));
    stalling_hooks = *default_hooks;
    stalling_hooks.allocate = stall_and_allocate;
    CHECK(mallctl(name, NULL, NULL, &hooks, sizeof(void *)) == 0);
    force.bytes = 2 * OVERSIZE;
    force.hold = grow;
    FORCE_MALLOC();
    free(first);
}

/* tcmalloc's pages hold two such blocks. With the central list's lock held, it reads the link in
 * the one that is left. */
static void central_list(void)
{
    void *first = malloc(PAGE);

    force.bytes = PAGE;
    force.hold = grow;
    force_stall_at((void *)((uintptr_t)first ^ PAGE));
    FORCE_MALLOC();
    free(first);
}

/* Not a wait: no mutex's count of acquisitions may show that heapjam has looked at it. */
static void counters(void)
{
    static const char *const names[] = {
        "stats.mutexes.ctl.num_ops",
        "stats.arenas.0.mutexes.base.num_ops",
        "stats.arenas.0.mutexes.large.num_ops",
        "stats.arenas.0.bins.0.mutex.num_ops",
    };
    uint64_t epoch = 1, count;

    CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        read_control(names[i], &count, sizeof count);
        CHECK(count > 0 && count < 1000);
    }
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"new-arena", new_arenas_bin},
        {"oversize", oversize_arenas_growth},
        {"central-list", central_list},
        {"counters", counters},
    };
    /* heapjam learns the names now. As in most programs, nothing has called mallctl() yet. */
    become_threaded();
    force_init();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    printf("%u\n", arena);
    return 0;
}
