/* The allocators that share a process with the one behind malloc(). */
#include "preload/probes/probes.h"

#include <string.h>

#include "preload/libc/libc.h"

/* The allocator behind malloc() is listed at startup, when only its exports are looked at. */
static bool is_unrecognised_first(const struct object *object)
{
    return !allocators[0].probe && allocators[0].object.map == object->map;
}

static void note_no_room(const char *name, const char *module)
{
    static bool is_noted;

    if (is_noted)
        return;
    is_noted = true;
    allocator_limit_coverage(&allocators[0], COVERAGE_PARTIAL,
                             "The process has had more than %u allocators. The waits of the "
                             "later ones are unseen, starting with the %s in %s.",
                             (unsigned)CAPTURE_ALLOCATORS, name, text_file_name(module));
    session_describe();
}

static struct allocator *add(const struct probe *probe, const struct object *object)
{
    struct allocator *allocator = &allocators[0];

    if (is_unrecognised_first(object)) {
        struct text name = TEXT_IN(allocator->facts.name);
        text_add(&name, "%s", probe->name);
        allocator->facts.coverage = COVERAGE_FULL;
        allocator->facts.note[0] = 0;
    } else if (!(allocator = allocator_add(probe->name, object))) {
        note_no_room(probe->name, object->map->l_name);
        return NULL;
    }
    allocator->probe = probe;
    return allocator;
}

/* What one of its internal functions leads to, where the symbols show that. */
static struct range code_from(const struct object *object, const char *function)
{
    struct object_file file;
    struct call_graph graph;

    object_file_open(&file, object);
    uintptr_t start = object_file_function(&file, function, object->extent).start;
    object_file_close(&file);
    call_graph_start(&graph, object, start);
    return call_graph_extent(&graph);
}

static void attach(struct allocator *allocator)
{
    const char *function = recognise_internal_function(allocator->facts.name);
    bool has_own_library = allocator_has_own_library(allocator);

    if (has_own_library)
        allocator_set_code(allocator, object_text(&allocator->object));
    else
        allocator_set_code(allocator,
                           function ? code_from(&allocator->object, function) : (struct range){0});
    allocator->probe->attach(allocator);
    if (function && !has_own_library && allocator->facts.coverage == COVERAGE_FULL)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "Not all of the code of %s can be told from the rest of %s, so "
                                 "some waits may be unseen. Link it as a shared library.",
                                 allocator->facts.name, allocator_module_name(allocator));
    if (allocator->code.end)
        kernel_calls_watch(allocator);
}

struct allocator *secondary_attach(const struct probe *probe, const struct object *object)
{
    struct allocator *allocator = add(probe, object);

    if (allocator)
        attach(allocator);
    return allocator;
}

static bool is_listed(const struct probe *probe, const struct object *object)
{
    /* tbbmalloc's malloc() is in a library that only calls the one with the allocator. */
    if (probe == allocators[0].probe && probe == probe_named("tbbmalloc"))
        return true;
    for (const struct allocator *each = allocators; each < allocators + allocator_count; each++)
        if (each->probe == probe && each->object.map == object->map && !each->is_unloaded)
            return true;
    return false;
}

static void note_arrival(struct allocator *allocator, enum arrival arrival)
{
    const char *name = allocator->facts.name, *module = allocator_module_name(allocator);

    if (arrival == ARRIVAL_LATE && allocator->facts.coverage == COVERAGE_FULL)
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "The %s in %s was found only when that library started a thread, "
                                 "so any earlier waits are unseen. Preload the library after "
                                 "libheapjam.so to see them.",
                                 name, module);
    else if (arrival == ARRIVAL_MISSED)
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "The %s in %s was found too late to see its waits. Preload that "
                                 "library after libheapjam.so.",
                                 name, module);
    if (allocator->facts.note[0] && !strstr(allocator->facts.note, module))
        allocator_limit_coverage(allocator, COVERAGE_FULL, "This %s is in %s.", name, module);
}

static void add_found(const struct probe *probe, const struct object *object, const char *prefix,
                      enum arrival arrival)
{
    struct allocator *allocator = add(probe, object);
    if (!allocator)
        return;

    struct text text = TEXT_IN(allocator->facts.prefix);
    text_add(&text, "%s", prefix);
    allocator->was_loaded_by_main_thread = arrival <= ARRIVAL_NEW && libc_is_main_thread();
    if (arrival == ARRIVAL_MISSED)
        allocator->has_settings = allocator->is_queried = true;
    else
        attach(allocator);
    note_arrival(allocator, arrival);
    if (object_is_program(object))
        allocator->facts.flags |= ALLOCATOR_IS_MAIN;
    session_describe();
}

/* No wrapper sees the calls that an object makes by those names. tbbmalloc's proxy is wrapped. */
static void note_direct_calls(const struct object *object)
{
    const char *name = allocators[0].facts.name;
    const char *own_free = strcmp(name, "mimalloc") == 0    ? "mi_free"
                           : strcmp(name, "tbbmalloc") == 0 ? "scalable_free"
                                                            : NULL;

    if (own_free && !object_symbol(object, "malloc") && !object_symbol(object, own_free) &&
        object_imports(object, own_free))
        allocators[0].facts.flags &= (uint16_t)~ALLOCATOR_IS_WRAPPED;
}

void secondary_attach_all(const struct object *object, enum arrival arrival)
{
    struct recognised found;

    note_direct_calls(object);
    recognise(object, &found);
    for (unsigned i = 0; i < found.count; i++) {
        const struct probe *probe = probe_named(found.names[i]);
        if (is_listed(probe, object))
            continue;
        if (probe == probe_named("jemalloc"))
            add_found(probe, object, found.jemalloc_prefix, arrival);
        else /* Its probe may patch code, which other threads could be running by now. */
            add_found(probe, object, "", arrival == ARRIVAL_LATE ? ARRIVAL_MISSED : arrival);
    }
}

/* One entry stands for all the namespaces. */
void secondary_note_namespace(const char *library)
{
    static bool is_noted;

    if (is_noted)
        return;
    is_noted = true;
    struct allocator *allocator = allocator_add(host_libc.probe->name, &(struct object){0});
    if (allocator) {
        struct text module = TEXT_IN(allocator->facts.module);
        text_add(&module, "%s", library);
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "The program asked dlmopen() for %s in a namespace of its own. "
                                 "Every such namespace has another libc, whose threads and waits "
                                 "are unseen. Load it with dlopen() to see them.",
                                 text_file_name(library));
    } else {
        note_no_room(host_libc.probe->name, library);
    }
    session_describe();
}
