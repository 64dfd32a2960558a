/* The probe for jemalloc, as a library of its own or inside another module. There may be several
 * copies. */
#include <errno.h>
#include <string.h>

#include "preload/probes/jemalloc/jemalloc.h"
#include "preload/probes/probes.h"

#define DECAY_BY_PROGRAM "dirty_decay_ms_by_mallctl"

enum {
    ARENAS_PER_CPU = 4
};

static struct copy {
    struct jemalloc_nodes nodes; /* with no top, unless it is traced */
    mallctl_function *mallctl;   /* or NULL */
} copies[CAPTURE_ALLOCATORS];

static void note_version(struct allocator *allocator, const struct jemalloc_nodes *nodes)
{
    const char *version = "";
    struct text text = TEXT_IN(allocator->facts.version);

    JEMALLOC_PEEK(nodes, NULL, "version", version);
    text_add_bytes(&text, version, strcspn(version, "-"));
}

static void hook(struct allocator *allocator, struct range slow_path)
{
    int error = jemalloc_hook_mutexes(allocator, slow_path);

    if (error)
        allocator_note_hook_failure(allocator, error);
    else if (object_is_program(&allocator->object))
        session_remark("jemalloc is linked into the program, so a block's size is known only where "
                       "its call waited for a bin.");
}

static void attach(struct allocator *allocator)
{
    const struct object *object = &allocator->object;
    const char *module = allocator_module_name(allocator);
    struct jemalloc_nodes nodes = jemalloc_find_nodes(object);
    struct range slow_path = {0};

    copies[allocator->index] = (struct copy){0};
    if (nodes.top && !allocator_has_own_library(allocator))
        allocator_set_code(allocator, jemalloc_find_code(object, &nodes));
    if (nodes.top && !jemalloc_is_version_5(&nodes)) {
        allocator_limit_coverage(allocator, sleeps_watch(allocator),
                                 "The jemalloc in %s is older than 5.0, so at most its sleeps on "
                                 "mutexes are seen, with no names. Use jemalloc 5.",
                                 module);
        return;
    }
    if (nodes.top) {
        note_version(allocator, &nodes);
        slow_path = jemalloc_find_slow_path(object, &nodes);
    }
    if (!slow_path.end) {
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "The locks of the jemalloc in %s can't be told from other locks, "
                                 "so its waits are unseen. Use an optimised build of jemalloc 5 "
                                 "that has its symbols or unwind tables.",
                                 module);
        return;
    }
    if (nodes.trees > 1)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "%s holds %u copies of jemalloc, and the waits of only one are "
                                 "seen. Put each in a library of its own to see them all.",
                                 module, nodes.trees);
    copies[allocator->index] = (struct copy){nodes, jemalloc_find_mallctl(object, allocator->code)};
    allocator->describe = jemalloc_describe;
    hook(allocator, slow_path);
}

/* Those that the report's advice depends on, wherever jemalloc had them from. */
static void note_settings(struct allocator *allocator, const struct jemalloc_nodes *nodes)
{
    static const char *const switches[] = {"background_thread", "tcache", "zero", "retain"};
    const char *junk = "false";
    ssize_t milliseconds, option;
    size_t number;
    bool is_on;

    if (JEMALLOC_PEEK(nodes, "arenas", "dirty_decay_ms", milliseconds) &&
        JEMALLOC_PEEK(nodes, "opt", "dirty_decay_ms", option)) {
        allocator_note_setting(allocator, "dirty_decay_ms", milliseconds);
        if (milliseconds != option)
            allocator_note_setting(allocator, DECAY_BY_PROGRAM, milliseconds);
    }
    if (JEMALLOC_PEEK(nodes, "arenas", "muzzy_decay_ms", milliseconds))
        allocator_note_setting(allocator, "muzzy_decay_ms", milliseconds);
    if (JEMALLOC_PEEK(nodes, "opt", "oversize_threshold", number))
        allocator_note_setting(allocator, "oversize_threshold", (int64_t)number);
    for (size_t i = 0; i < LENGTH(switches); i++)
        if (JEMALLOC_PEEK(nodes, "opt", switches[i], is_on))
            allocator_note_setting(allocator, switches[i], is_on);
    JEMALLOC_PEEK(nodes, "opt", "junk", junk);
    allocator_note_setting(allocator, "junk", strcmp(junk, "false") != 0);
    if (JEMALLOC_PEEK(nodes, "opt", "prof", is_on) && is_on &&
        JEMALLOC_PEEK(nodes, "opt", "lg_prof_sample", number))
        allocator_note_setting(allocator, "lg_prof_sample", (int64_t)number);
}

/* That of the arenas to come, or of one that threads are spread over. */
static void on_write(struct allocator *allocator, const char *name, const void *value)
{
    const char *at = name + strcspn(name, "0123456789");
    uint64_t arena = text_read_number(&at, 10);

    if (strstr(name, ".dirty_decay_ms") && (!arena || arena < allocator->facts.arena_limit))
        session_note_setting(allocator, DECAY_BY_PROGRAM, *(const ssize_t *)value);
}

static bool read_settings(struct allocator *allocator)
{
    const struct jemalloc_nodes *nodes = &copies[allocator->index].nodes;
    struct capture_allocator *facts = &allocator->facts;
    unsigned arenas = 0;
    size_t cache_max = 0;
    bool caches = false;

    if (!nodes->top)
        return true;
    JEMALLOC_PEEK(nodes, "opt", "narenas", arenas);
    JEMALLOC_PEEK(nodes, "arenas", "tcache_max", cache_max);
    /* jemalloc sets both as it starts. */
    if (!arenas || !cache_max)
        return false;

    unsigned cpus = session_process()->cpus;
    JEMALLOC_PEEK(nodes, "opt", "tcache", caches);
    facts->arena_limit = arenas;
    facts->arena_default = cpus > 1 ? ARENAS_PER_CPU * cpus : 1;
    facts->thread_cache_max = caches ? cache_max : 0;
    if (!caches)
        allocator_note_setting(allocator, "tcache_max", (int64_t)cache_max);
    note_settings(allocator, nodes);
    return true;
}

static void learn_names(struct allocator *allocator)
{
    int saved_errno = errno;
    bool is_debug_build = true; /* which keeps a list of the locks that a thread holds */

    JEMALLOC_PEEK(&copies[allocator->index].nodes, "config", "debug", is_debug_build);
    query_begin(!is_debug_build);
    jemalloc_control_start(copies[allocator->index].mallctl);
    jemalloc_learn_names(allocator);
    if (allocator == &allocators[0]) {
        jemalloc_allow_size_queries();
        jemalloc_control_end();
    }
    errno = saved_errno;
}

static bool query(struct allocator *allocator, const void *routine)
{
    if (!copies[allocator->index].mallctl)
        return true;
    /* jemalloc starts its background threads with its own locks held. And a copy that we started
     * would miss the options that its library has yet to set. */
    if (range_has(allocator->code, (uintptr_t)routine) ||
        (allocator->index && !allocator->has_settings))
        return false;
    learn_names(allocator);
    return !query_was_abandoned();
}

const struct probe jemalloc_probe = {
    .name = "jemalloc",
    .marks = {"mallctl"},
    .has_entry_points = true,
    .attach = attach,
    .read_settings = read_settings,
    .query = query,
    .block_size = jemalloc_block_size,
    .on_control = jemalloc_before_host_control,
    .on_write = on_write,
};
