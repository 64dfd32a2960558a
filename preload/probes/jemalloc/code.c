#include "preload/probes/jemalloc/code.h"

#include "preload/elf/file.h"
#include "preload/elf/symbols.h"

static struct range function_named(const struct object *object, const char *stem,
                                   struct range within)
{
    struct object_file file;

    object_file_open(&file, object);
    struct range function = object_file_function(&file, stem, within);
    object_file_close(&file);
    return function;
}

static bool spins_and_sleeps(const struct object *object, struct range function)
{
    return object_calls_import(object, function, "pthread_mutex_lock") &&
           object_calls_import(object, function, "pthread_mutex_trylock");
}

static struct range callee_that_spins_and_sleeps(const struct object *object, struct range caller)
{
    struct range callee;

    while ((callee = object_next_callee(object, &caller)).end && !spins_and_sleeps(object, callee))
        continue;
    return callee;
}

/* The host may have a function just like it, but jemalloc's handlers don't call that one. */
struct range jemalloc_find_slow_path(const struct object *object,
                                     const struct jemalloc_nodes *nodes)
{
    struct range handler = object_function_at(object, jemalloc_epoch_handler(nodes));

    /* The compiler has copied it into its callers. */
    if (object_calls_import(object, handler, "pthread_mutex_lock"))
        return (struct range){0};
    struct range found = callee_that_spins_and_sleeps(object, handler);
    /* A build for size calls it by way of malloc_mutex_lock(). */
    for (struct range callee; !found.end && (callee = object_next_callee(object, &handler)).end;)
        found = callee_that_spins_and_sleeps(object, callee);
    if (!found.end)
        found = function_named(object, "malloc_mutex_lock_slow", object->extent);
    return spins_and_sleeps(object, found) ? found : (struct range){0};
}

struct range jemalloc_find_code(const struct object *object, const struct jemalloc_nodes *nodes)
{
    struct call_graph graph;

    call_graph_start(&graph, object, jemalloc_epoch_handler(nodes));
    jemalloc_add_handlers(nodes, &graph);
    return call_graph_extent(&graph);
}

/* It will be called, and outside that code it could be the host's function of a similar name. */
mallctl_function *jemalloc_find_mallctl(const struct object *object, struct range code)
{
    void *exported = object_find(object, "mallctl");

    if (range_has(code, (uintptr_t)exported))
        return exported;
    return (mallctl_function *)function_named(object, "mallctl", code).start;
}
