/* The probe for jemalloc, as a shared library or linked into the program. */
#include <errno.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/elf/symbols.h"
#include "preload/probes/jemalloc/linked.h"
#include "preload/probes/jemalloc/mutexes.h"
#include "preload/probes/jemalloc/names.h"
#include "preload/probes/jemalloc/sizes.h"
#include "preload/probes/probe.h"
#include "preload/state/session.h"

enum {
    ARENAS_PER_CPU = 4
};

/* Of a shared library, only `mallctl` is known. */
static struct linked_jemalloc known;

static bool find_linked(const struct object *program)
{
    return jemalloc_find_linked(program, &known);
}

static void attach(struct allocator *allocator)
{
    bool is_linked = object_is_program(&allocator->object);

    if (is_linked && !known.slow_path.end) {
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "jemalloc is linked into the program, which is stripped, so its locks "
            "can't be told from the program's own and its waits are unseen. Run a "
            "build that has its symbols, or link jemalloc as a shared library.");
        return;
    }
    allocator->describe = jemalloc_describe;
    int error = jemalloc_hook_mutexes(allocator, known.slow_path);
    if (error)
        allocator_note_hook_failure(allocator, error);
    if (is_linked)
        session_remark("jemalloc is linked into the program, so a block's size is known only where "
                       "its call waited for a bin.");
    else
        known.mallctl = object_find(&allocator->object, "mallctl");
}

/* Those that the report's advice depends on. */
static void note_settings(struct allocator *allocator)
{
    ssize_t milliseconds;
    size_t bytes;
    bool is_on;

    if (JEMALLOC_READ("arenas.dirty_decay_ms", milliseconds))
        allocator_note_setting(allocator, "dirty_decay_ms", milliseconds);
    if (JEMALLOC_READ("opt.oversize_threshold", bytes))
        allocator_note_setting(allocator, "oversize_threshold", (int64_t)bytes);
    if (JEMALLOC_READ("opt.background_thread", is_on))
        allocator_note_setting(allocator, "background_thread", is_on);
    if (JEMALLOC_READ("opt.tcache", is_on))
        allocator_note_setting(allocator, "tcache", is_on);
}

static void read_settings(struct allocator *allocator)
{
    struct capture_allocator *facts = &allocator->facts;
    int saved_errno = errno;
    const char *version = "";
    bool caches = false;
    size_t cache_max = 0;
    unsigned cpus = session_process()->cpus;

    jemalloc_control_start(known.mallctl);
    JEMALLOC_READ("version", version);
    struct text text = TEXT_IN(facts->version);
    text_add_bytes(&text, version, strcspn(version, "-"));
    JEMALLOC_READ("opt.narenas", facts->arena_limit);
    facts->arena_default = cpus > 1 ? ARENAS_PER_CPU * cpus : 1;
    if (JEMALLOC_READ("opt.tcache", caches) && caches &&
        JEMALLOC_READ("arenas.tcache_max", cache_max))
        facts->thread_cache_max = cache_max;
    note_settings(allocator);
    jemalloc_learn_names(allocator);
    jemalloc_allow_asking_sizes();
    jemalloc_control_end();
    errno = saved_errno;
}

/* jemalloc starts its background threads with its own locks held, so it can't be asked then. */
static bool query(struct allocator *allocator, const void *routine)
{
    if (routine == known.background_routine ||
        (!object_is_program(&allocator->object) &&
         range_has(allocator->object.extent, (uintptr_t)routine)))
        return false;
    if (known.mallctl)
        read_settings(allocator);
    return true;
}

const struct probe jemalloc_probe = {
    .name = "jemalloc",
    .marks = {"mallctl"},
    .has_entry_points = true,
    .attach = attach,
    .find_linked = find_linked,
    .query = query,
    .block_size = jemalloc_block_size,
    .on_control = jemalloc_before_host_control,
};
