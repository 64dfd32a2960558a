/* Finds jemalloc's functions in an object, with or without symbols. One thread at a time. Each may
 * read the object's file, as elf/file.h says. */
#ifndef PRELOAD_PROBES_JEMALLOC_CODE_H
#define PRELOAD_PROBES_JEMALLOC_CODE_H

#include "preload/probes/jemalloc/control.h"
#include "preload/probes/jemalloc/nodes.h"

/* malloc_mutex_lock_slow(), or empty. */
struct range jemalloc_find_slow_path(const struct object *object,
                                     const struct jemalloc_nodes *nodes);

/* The stretch of the object that is jemalloc's, or empty. */
struct range jemalloc_find_code(const struct object *object, const struct jemalloc_nodes *nodes);

/* Under any prefix. NULL if it is neither exported nor in the symbol table. */
mallctl_function *jemalloc_find_mallctl(const struct object *object, struct range code);

#endif
