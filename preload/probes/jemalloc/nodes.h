/* The tree behind mallctl(): a name and a handler for each node. Every jemalloc since 3.0 has it,
 * however it was built, so it leads to jemalloc's code where there are no symbols. */
#ifndef PRELOAD_PROBES_JEMALLOC_NODES_H
#define PRELOAD_PROBES_JEMALLOC_NODES_H

#include "preload/elf/calls.h"

struct jemalloc_nodes {
    const struct jemalloc_node *top; /* the root's children, or NULL */
    size_t count;
    unsigned trees; /* that the object has; the rest is about the last */
};

/* It may read the object's file, as elf/file.h says. */
struct jemalloc_nodes jemalloc_find_nodes(const struct object *object);

/* The functions below are only for a tree of which this is true. */
bool jemalloc_is_version_5(const struct jemalloc_nodes *nodes);

/* A function that takes a mutex in every build. */
uintptr_t jemalloc_epoch_handler(const struct jemalloc_nodes *nodes);

void jemalloc_add_handlers(const struct jemalloc_nodes *nodes, struct call_graph *graph);

/* Calls a node's handler, which must be one that only copies a variable. Unlike mallctl(), that
 * takes no lock, doesn't start jemalloc, and leaves the thread no destructor in a library that may
 * be unloaded. `group` is the name before the dot, or NULL. */
#define JEMALLOC_PEEK(nodes, group, name, variable)                                                \
    jemalloc_peek(nodes, group, name, &(variable), sizeof(variable))
bool jemalloc_peek(const struct jemalloc_nodes *nodes, const char *group, const char *name,
                   void *value, size_t size);

#endif
