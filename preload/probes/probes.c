/* Finds out which allocator the host uses, and passes each step of startup.h on to its probe. */
#include "preload/probes/probes.h"

#include <string.h>

#include "preload/libc/libc.h"

static const char *wrapped_version; /* of our malloc() */
static bool is_malloc_replaced;

/* A shared library is taken to be all allocator, unless its probe knows better. */
static struct allocator *add(const struct probe *probe, const struct object *object)
{
    struct allocator *allocator = allocator_add(probe ? probe->name : "unknown", object);
    if (!allocator)
        return NULL;
    allocator->probe = probe;
    if (object->map && !object_is_program(object))
        allocator_set_code(allocator, object_text(object));
    if (probe && probe->watch_always)
        probe->watch_always(allocator);
    return allocator;
}

static const char *name_of(const struct object *object)
{
    return object_is_program(object) ? "the program" : text_file_name(object->map->l_name);
}

static void note_unknown(const struct object *provider, bool hides_wrappers)
{
    struct allocator *allocator = add(NULL, provider);

    /* That it imports mutexes says little, as a sanitizer shows, so only a sleep makes
     * it covered. */
    if (!hides_wrappers)
        sleeps_watch(allocator);
    if (!hides_wrappers && !object_is_program(provider) && !object_symbol(provider, "_Znwm"))
        allocator->facts.flags |= ALLOCATOR_IS_WRAPPED;
    if (object_is_program(provider))
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "The program defines its own malloc, whose locks heapjam cannot "
                                 "see; only libc's are watched. Link the program with a shared "
                                 "allocator, such as libc's or jemalloc, to trace it.");
    else
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "malloc comes from %s, for which heapjam has no probe; only its sleeps on mutexes and "
            "futexes can be seen. Run with libc's malloc, jemalloc or tcmalloc to "
            "see every wait.%s",
            name_of(provider),
            hides_wrappers ? " Put libheapjam.so first in LD_PRELOAD, too." : "");
}

/* `provider` is the object whose malloc() the host would call without heapjam. It may only forward
 * to an allocator after it. `hides_wrappers` says that it comes before heapjam. */
static void attach_behind(const struct object *provider, bool hides_wrappers)
{
    struct object object = *provider;
    while (!(object_find_version(&object, "malloc", wrapped_version) && probe_for(&object)) &&
           object_next(&object))
        continue;

    const struct probe *probe = probe_for(&object);
    bool is_provider = object.map == provider->map;
    /* libc is always there, so finding it behind the provider says nothing. */
    if (!probe || object_is_program(&object) || (probe->watch_always && !is_provider)) {
        note_unknown(provider, hides_wrappers);
        return;
    }
    struct allocator *allocator = add(probe, &object);
    wrapped_allocator.is_direct = is_provider && !hides_wrappers;
    wrapped_allocator.block_size = wrapped_allocator.is_direct ? probe->block_size : NULL;
    probe->attach(allocator);
    kernel_calls_watch(allocator);

    if (!is_provider)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "malloc comes from %s, and any locks of its own are unseen. Run "
                                 "without it to be sure of seeing every wait.",
                                 name_of(provider));
    else if (hides_wrappers)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "%s was loaded before heapjam, so its calls and their sizes are "
                                 "unseen. Put libheapjam.so first in LD_PRELOAD.",
                                 name_of(provider));
    /* If this fails, the probe still sees the waits of those calls, and walks the stack itself. */
    if (probe->has_entry_points && !hides_wrappers)
        entry_points_wrap(&object, is_provider, allocator);
    if (!hides_wrappers && (entry_points.are_wrapped || !object_symbol(&object, "_Znwm")))
        allocator->facts.flags |= ALLOCATOR_IS_WRAPPED;
}

/* The valgrind tools that replace malloc, and with it our wrapper, each preload a library. */
static const char *valgrind_tool_library(void)
{
    static const char tool[] = "vgpreload_", core[] = "vgpreload_core";

    for (struct object object = {0}; object_next(&object);)
        if (strncmp(name_of(&object), tool, strlen(tool)) == 0 &&
            strncmp(name_of(&object), core, strlen(core)) != 0)
            return name_of(&object);
    return NULL;
}

/* Whether an object before heapjam takes the calls that would have come to our malloc(). */
static bool find_before(const struct object *heapjam, struct object *provider)
{
    for (*provider = (struct object){0}; object_next(provider) && provider->map != heapjam->map;)
        if (object_find_version(provider, "malloc", wrapped_version))
            return true;
    return false;
}

/* Watches the allocators that are in every process, where malloc() is another's. */
static void attach_spares(void)
{
    for (struct object object = {0}; object_next(&object);) {
        const struct probe *probe = object_is_libc(&object) ? probe_for(&object) : NULL;
        struct allocator *allocator =
            probe && probe != allocators[0].probe ? add(probe, &object) : NULL;
        if (allocator) {
            allocator->facts.flags |= ALLOCATOR_IS_SPARE;
            kernel_calls_watch(allocator);
        }
    }
}

/* The calls that ask for a library's own version of malloc go past our wrappers. */
static void attach_versioned(void)
{
    for (struct object object = {0}; object_next(&object);) {
        const char *version = object_symbol_version(&object, object_symbol(&object, "malloc"));
        if (!wrapped_version || !version || strcmp(version, wrapped_version) == 0)
            continue;
        const struct probe *probe = probe_for(&object);
        bool is_beside_libc = probe && allocators[0].probe && allocators[0].probe->watch_always;
        struct allocator *allocator = is_beside_libc ? secondary_attach(probe, &object) : NULL;
        if (allocator)
            allocator->facts.flags |= ALLOCATOR_IS_MAIN;
        else
            allocators[0].facts.flags &= (uint16_t)~ALLOCATOR_IS_WRAPPED;
        allocator_limit_coverage(allocator ? allocator : &allocators[0], COVERAGE_PARTIAL,
                                 "%s defines malloc with the symbol version %s, so calls of that "
                                 "go past heapjam, and may wait unseen. Link it without a version "
                                 "script to see them.",
                                 name_of(&object), version);
    }
}

void probes_attach(const struct object *heapjam)
{
    const char *replacement = valgrind_tool_library();
    struct object provider;

    is_malloc_replaced = replacement != NULL;
    if (replacement) {
        struct allocator *allocator = add(NULL, &(struct object){0});
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "valgrind has replaced malloc with that of %s, so the allocator's "
                                 "locks are never taken. Run without valgrind to see its waits.",
                                 replacement);
        return;
    }
    wrapped_version = object_symbol_version(heapjam, object_symbol(heapjam, "malloc"));
    bool hides_wrappers = find_before(heapjam, &provider);
    if (!hides_wrappers && !real_find(heapjam, "malloc", &provider))
        return;
    /* In a running host we come last, and its calls are pointed at the wrappers. */
    attach_behind(&provider, hides_wrappers && !patches_are_live());
    attach_spares();
    attach_versioned();
}

void probes_configure(char **environment)
{
    recognise_configure(environment);
    for (struct allocator *each = allocators; each < allocators + allocator_count; each++)
        if (each->probe && each->probe->configure)
            each->probe->configure(each, environment);
}

void probes_search(void)
{
    if (!is_malloc_replaced)
        search_start();
}

void probes_on_mallopt(int parameter, int value)
{
    const struct probe *probe = allocators[0].probe;

    if (probe && probe->on_mallopt)
        probe->on_mallopt(&allocators[0], parameter, value);
}
