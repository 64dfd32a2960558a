#include "preload/probes/probes.h"

#include <string.h>

#include "collector/common/text.h"
#include "preload/elf/symbols.h"
#include "preload/libc/glibc.h"
#include "preload/libc/real.h"
#include "preload/probes/entry_points.h"
#include "preload/probes/kernel_calls.h"
#include "preload/state/session.h"

#define PROBES(ROW)                                                                                \
    ROW(glibc_probe)                                                                               \
    ROW(jemalloc_probe)                                                                            \
    ROW(tcmalloc_probe)                                                                            \
    ROW(scudo_probe)                                                                               \
    ROW(mimalloc_probe)                                                                            \
    ROW(tbbmalloc_probe)

#define DECLARATION(name) extern HIDDEN const struct probe name;
#define ADDRESS(name) &(name),

PROBES(DECLARATION)

static const struct probe *const probes[] = {PROBES(ADDRESS)};

static const char *wrapped_version; /* of our malloc() */
static bool is_queried[CAPTURE_ALLOCATORS], is_malloc_replaced;

static const struct probe *probe_for(const struct object *object)
{
    for (size_t i = 0; i < LENGTH(probes); i++)
        for (size_t k = 0; k < LENGTH(probes[i]->marks) && probes[i]->marks[k]; k++)
            if (object_symbol(object, probes[i]->marks[k]))
                return probes[i];
    return NULL;
}

/* A shared library is taken to be all allocator, unless its probe knows better. */
static struct allocator *add(const struct probe *probe, const struct object *object)
{
    struct allocator *allocator = allocator_add(probe ? probe->name : "unknown", object);
    if (!allocator)
        return NULL;
    allocator->probe = probe;
    const ElfW(Phdr) *text =
        object->map && !object_is_program(object)
            ? object_segment(object, PT_LOAD, (uintptr_t)object_find(object, "malloc"))
            : NULL;
    if (text)
        allocator->code = object_segment_range(object, text);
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

    if (object_is_program(provider))
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "The program defines its own malloc, whose locks heapjam cannot see; "
            "only glibc's are watched. Link the program with a shared allocator, "
            "such as glibc's or jemalloc, to trace it.");
    else
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "malloc comes from %s, for which heapjam has no probe; only glibc's "
            "locks are watched. Run with glibc's malloc, jemalloc or tcmalloc to "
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
    if (probe->has_entry_points && !hides_wrappers && allocator->facts.coverage != COVERAGE_NONE)
        entry_points_wrap(&object, is_provider, probe->on_control);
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

/* With a prefix or a version on its names, it shares the process with the allocator behind
 * malloc(). */
static struct allocator *attach_beside(const struct probe *probe, const struct object *object)
{
    struct allocator *allocator = &allocators[0];

    /* That may be the same one, not yet recognised. */
    if (allocator->object.map == object->map) {
        struct text name = TEXT_IN(allocator->facts.name);
        text_add(&name, "%s", probe->name);
        allocator->facts.coverage = COVERAGE_FULL;
        allocator->facts.note[0] = 0;
        allocator->probe = probe;
    } else if (!(allocator = add(probe, object))) {
        return &allocators[0];
    }
    allocator->facts.flags |= ALLOCATOR_IS_MAIN;
    probe->attach(allocator);
    kernel_calls_watch(allocator);
    return allocator;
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
        struct allocator *allocator = &allocators[0];
        if (probe && allocator->probe && allocator->probe->watch_always)
            allocator = attach_beside(probe, &object);
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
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
    attach_behind(&provider, hides_wrappers);
    attach_spares();
    attach_versioned();
}

void probes_configure(char **environment)
{
    for (struct allocator *each = allocators; each < allocators + allocator_count; each++)
        if (each->probe && each->probe->configure)
            each->probe->configure(each, environment);
}

void probes_find_linked(void)
{
    struct object program = {0};

    if (is_malloc_replaced || !object_next(&program))
        return;
    for (size_t i = 0; i < LENGTH(probes); i++) {
        if (probes[i] != allocators[0].probe && probes[i]->find_linked &&
            probes[i]->find_linked(&program)) {
            attach_beside(probes[i], &program);
            return;
        }
    }
}

static bool needs_query(const struct allocator *allocator)
{
    return !is_queried[allocator->index] && allocator->probe && allocator->probe->query;
}

bool probes_need_query(void)
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++)
        if (needs_query(&allocators[i]))
            return true;
    return false;
}

void probes_query(const void *routine)
{
    for (unsigned i = 0; i < allocator_count; i++) {
        if (!needs_query(&allocators[i]))
            continue;
        is_queried[i] = true;
        is_queried[i] = allocators[i].probe->query(&allocators[i], routine);
    }
    session_describe();
}

void probes_note_namespace(const char *library)
{
    static atomic_bool is_noted;
    struct allocator *allocator = &allocators[0];

    if (atomic_exchange(&is_noted, true))
        return;
    allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                             "The program asked dlmopen() for %s in a namespace of its own. Every "
                             "such namespace has another libc, whose threads and waits are unseen. "
                             "Load it with dlopen() to see them.",
                             text_file_name(library));
    session_describe();
}

void probes_on_mallopt(int parameter, int value)
{
    const struct probe *probe = allocators[0].probe;

    if (probe && probe->on_mallopt)
        probe->on_mallopt(&allocators[0], parameter, value);
}
