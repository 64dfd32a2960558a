/* Finds jemalloc's functions in an object, with or without symbols. */
#include "preload/probes/jemalloc/jemalloc.h"

#include <string.h>

/* The tree behind mallctl(). */

typedef int handler_function(void *thread, const size_t *path, size_t depth, void *old_value,
                             size_t *old_size, void *new_value, size_t new_size);

/* jemalloc's ctl_named_node_t. A node that stands for a number has only the first member. */
struct jemalloc_node {
    uintptr_t is_named; /* a bool, and its padding */
    const char *name;
    size_t child_count;
    const struct jemalloc_node *children;
    handler_function *handler;
};

static bool has_bytes(const struct object *object, const void *start, size_t bytes)
{
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, (uintptr_t)start);
    return segment && segment->p_flags & PF_R &&
           range_has(object_segment_range(object, segment), (uintptr_t)start + bytes - 1);
}

static bool is_leaf_named(const struct object *object, const struct jemalloc_node *node,
                          const char *name)
{
    return !node->child_count && !node->children && has_bytes(object, node->handler, 1) &&
           has_bytes(object, node->name, strlen(name) + 1) && strcmp(node->name, name) == 0;
}

/* `bytes` is what lies at `address`, or a copy of it. */
static void search_in(const struct object *object, const char *bytes, size_t size,
                      uintptr_t address, struct jemalloc_nodes *found)
{
    for (size_t at = -address % sizeof(void *); at + 2 * sizeof *found->top <= size;
         at += sizeof(void *)) {
        const struct jemalloc_node *pair = (const void *)(bytes + at);
        if (pair[0].is_named == true && pair[1].is_named == true &&
            address + at != (uintptr_t)found->top && is_leaf_named(object, &pair[0], "version") &&
            is_leaf_named(object, &pair[1], "epoch")) {
            found->top = (const void *)(address + at);
            found->trees++;
        }
    }
}

/* Nothing points to the count for certain. We need no node after "stats". */
static size_t count_top(const struct object *object, const struct jemalloc_node *top)
{
    size_t count = 0;

    while (has_bytes(object, &top[count], sizeof *top) && top[count].is_named == true &&
           has_bytes(object, top[count].name, 1))
        if (strcmp(top[count++].name, "stats") == 0)
            break;
    return count;
}

struct jemalloc_nodes jemalloc_find_nodes(const struct object *object)
{
    struct jemalloc_nodes found = {0};

    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        uintptr_t start = object_segment_range(object, segment).start;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            search_in(object, (const char *)start, segment->p_filesz, start, &found);
    }
    /* In a program that has a fixed address, pointers can be constants. */
    if (!found.top && !object->bias) {
        struct object_file file;
        object_file_open(&file, object);
        for (struct data_piece piece = {0}; object_file_next_constants(&file, &piece);)
            search_in(object, piece.bytes, piece.size, piece.address, &found);
        object_file_close(&file);
    }
    found.count = found.top ? count_top(object, found.top) : 0;
    return found;
}

static const struct jemalloc_node *find(const struct jemalloc_node *list, size_t count,
                                        const char *name)
{
    for (size_t i = 0; i < count && list->is_named; i++)
        if (strcmp(list[i].name, name) == 0)
            return &list[i];
    return NULL;
}

bool jemalloc_is_version_5(const struct jemalloc_nodes *nodes)
{
    return find(nodes->top, nodes->count, "background_thread") != NULL;
}

/* A function that takes a mutex in every build. */
static uintptr_t jemalloc_epoch_handler(const struct jemalloc_nodes *nodes)
{
    return (uintptr_t)nodes->top[1].handler;
}

/* Two levels lead to most of jemalloc: making an arena, flushing a cache, starting a thread. */
static void jemalloc_add_handlers(const struct jemalloc_nodes *nodes, struct call_graph *graph)
{
    for (const struct jemalloc_node *node = nodes->top; node < nodes->top + nodes->count; node++) {
        call_graph_add(graph, (uintptr_t)node->handler);
        for (size_t i = 0; i < node->child_count && node->children->is_named; i++)
            call_graph_add(graph, (uintptr_t)node->children[i].handler);
    }
}

bool jemalloc_peek(const struct jemalloc_nodes *nodes, const char *group, const char *name,
                   void *value, size_t size)
{
    const struct jemalloc_node *node = find(nodes->top, nodes->count, group ? group : name);

    if (node && group)
        node = find(node->children, node->child_count, name);
    return node && node->handler && node->handler(NULL, NULL, 0, value, &size, NULL, 0) == 0;
}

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
