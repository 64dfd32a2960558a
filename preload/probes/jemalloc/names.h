/* Names for jemalloc's mutexes. Each copy of jemalloc has its own. */
#ifndef PRELOAD_PROBES_JEMALLOC_NAMES_H
#define PRELOAD_PROBES_JEMALLOC_NAMES_H

#include "preload/state/allocator.h"

/* Finds where an arena keeps each mutex. Call it from outside jemalloc, after
 * jemalloc_control_start() for this copy, and while no other thread uses that. */
void jemalloc_learn_names(const struct allocator *allocator);

/* A lock_describer. */
void jemalloc_describe(const struct allocator *allocator, struct capture_lock *lock);

#endif
