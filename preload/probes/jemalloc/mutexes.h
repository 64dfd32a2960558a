/* The hooks on jemalloc's mutex calls. */
#ifndef PRELOAD_PROBES_JEMALLOC_MUTEXES_H
#define PRELOAD_PROBES_JEMALLOC_MUTEXES_H

#include "preload/record/wait.h"

/* Hooks those of the allocator's object. `known_slow_path` is malloc_mutex_lock_slow(), or empty if
 * it has to be found. Returns 0 or -errno. */
int jemalloc_hook_mutexes(const struct allocator *allocator, struct range known_slow_path);

struct mutex_trace {
    size_t count;
    uintptr_t mutexes[1024];
};

/* Until it is called with NULL, notes each mutex that jemalloc takes on this thread. */
void jemalloc_trace(struct mutex_trace *trace);

#endif
