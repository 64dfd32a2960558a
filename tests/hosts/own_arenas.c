/* own_arenas WHEN HOW WHAT: takes control of a jemalloc arena, and frees blocks of it while the
 * lock that the release stack watches is busy. Prints how many of those frees were deferred. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    BLOCKS = 100,
    NO_THREAD_CACHE = 1 << 8,
    ARENA_SHIFT = 20,
};

__attribute__((weak)) void *mallocx(size_t bytes, int flags);
__attribute__((weak)) int mallctlnametomib(const char *name, size_t *mib, size_t *length);
__attribute__((weak)) int mallctlbymib(const size_t *mib, size_t length, void *old_value,
                                       size_t *old_bytes, void *new_value, size_t new_bytes);

static const char *when, *how, *what;
static __typeof__(mallctl) *early_mallctl;
static size_t early_mib[2];
static unsigned arena;
static void *blocks[BLOCKS];

/* A copy of jemalloc's table of functions. */
static struct hooks {
    void (*functions[9])(void);
} own_hooks;

static bool is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

static struct hooks *copy_hooks(void)
{
    struct hooks *hooks;
    size_t bytes = sizeof(void *);
    CHECK(mallctl("arena.0.extent_hooks", &hooks, &bytes, NULL, 0) == 0);
    own_hooks = *hooks;
    return &own_hooks;
}

static int create_arena(void)
{
    size_t bytes = sizeof arena;
    if (is(how, "mib"))
        return mallctlbymib(early_mib, COUNT_OF(early_mib), &arena, &bytes, NULL, 0);
    if (is(how, "dlsym"))
        return early_mallctl("arenas.create", &arena, &bytes, NULL, 0);
    if (is(how, "name"))
        return mallctl("arenas.create", &arena, &bytes, NULL, 0);

    struct {
        struct hooks *hooks;
        bool for_metadata;
    } config = {copy_hooks(), true};
    if (is(how, "ext"))
        return mallctl("experimental.arenas_create_ext", &arena, &bytes, &config, sizeof config);
    return mallctl("arenas.create", &arena, &bytes, &config.hooks, sizeof(void *));
}

static void take_control_if(const char *moment)
{
    if (!is(when, moment))
        return;
    if (is(what, "hook-arena-0")) {
        struct hooks *hooks = copy_hooks();
        CHECK(early_mallctl("arena.0.extent_hooks", NULL, NULL, &hooks, sizeof(void *)) == 0);
    } else if (is(what, "read-hooks")) {
        copy_hooks();
    } else {
        CHECK(create_arena() == 0);
    }
}

/* Nothing has allocated yet, so heapjam has not started, and dlsym() gives jemalloc's function. */
static void before_constructors(int argc, char **argv)
{
    size_t length = COUNT_OF(early_mib);

    CHECK(argc == 4);
    when = argv[1];
    how = argv[2];
    what = argv[3];
    early_mallctl = (__typeof__(mallctl) *)dlsym(RTLD_DEFAULT, "mallctl");
    CHECK(mallctlnametomib("arenas.create", early_mib, &length) == 0);
    take_control_if("before-constructors");
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(int, char **) = before_constructors;

static uint64_t bytes_freed(void)
{
    uint64_t freed;
    size_t bytes = sizeof freed;
    CHECK(mallctl("thread.deallocated", &freed, &bytes, NULL, 0) == 0);
    return freed;
}

static void allocate_blocks(int flags)
{
    for (unsigned i = 0; i < BLOCKS; i++)
        CHECK(blocks[i] = mallocx(force.bytes, flags));
}

/* Returns how many of the frees didn't reach jemalloc. */
static unsigned free_blocks(void)
{
    unsigned deferred = 0;
    for (unsigned i = 0; i < BLOCKS; i++) {
        uint64_t before = bytes_freed();
        free(blocks[i]);
        deferred += bytes_freed() == before;
    }
    return deferred;
}

static void wait_in_free(void)
{
    void *block = malloc(force.bytes);
    FORCED(free(block));
}

/* Everything that was deferred reaches jemalloc before the host has its way. */
static void take_control_with_blocks_held(void)
{
    allocate_blocks(0);
    force_begin();
    CHECK(free_blocks() == BLOCKS);
    uint64_t before = bytes_freed();
    take_control_if("while-held");
    CHECK(bytes_freed() - before >= BLOCKS * force.bytes);
    force_end();
}

static void continue_in_child(void)
{
    int status;
    pid_t child = fork();
    if (child) {
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        exit(0);
    }
    force_init();
}

static unsigned free_blocks_under_lock(void)
{
    allocate_blocks((int)(arena + 1) << ARENA_SHIFT | NO_THREAD_CACHE);
    force_begin();
    unsigned deferred = free_blocks();
    if (arena) {
        char name[32];
        snprintf(name, sizeof name, "arena.%u.%s", arena, what);
        CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
    }
    void *block = malloc(force.bytes);
    force_end();
    free(block);
    return deferred;
}

int main(void)
{
    take_control_if("before-threads");
    force_init();
    take_control_if("after-threads");
    if (is(when, "in-child"))
        continue_in_child();
    wait_in_free();
    take_control_if("in-child");
    if (is(when, "while-held"))
        take_control_with_blocks_held();
    printf("%u\n", free_blocks_under_lock());
    return 0;
}
