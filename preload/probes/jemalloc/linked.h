/* Finds a jemalloc that is linked into the program, with or without a prefix on its names. */
#ifndef PRELOAD_PROBES_JEMALLOC_LINKED_H
#define PRELOAD_PROBES_JEMALLOC_LINKED_H

#include "preload/elf/object.h"
#include "preload/probes/jemalloc/control.h"

/* Where things are in such a program. All zero if it is stripped. */
struct linked_jemalloc {
    struct range slow_path;
    mallctl_function *mallctl;
    const void *background_routine;
};

/* Reads the program's file, unless its imports show that it has no jemalloc. */
bool jemalloc_find_linked(const struct object *program, struct linked_jemalloc *linked);

#endif
