/* The hooks on jemalloc's mutex calls. */
#ifndef PRELOAD_PROBES_JEMALLOC_MUTEXES_H
#define PRELOAD_PROBES_JEMALLOC_MUTEXES_H

#include "preload/record/wait.h"

/* Hooks those of the allocator's object. `slow_path` is its malloc_mutex_lock_slow(). Returns 0 or
 * -errno. */
int jemalloc_hook_mutexes(const struct allocator *allocator, struct range slow_path);

struct mutex_trace {
    size_t count;
    uintptr_t mutexes[1024];
};

/* Until it is called with NULL, notes each mutex that jemalloc takes on this thread. */
void jemalloc_trace(struct mutex_trace *trace);

#endif
