/* Names for jemalloc's mutexes. */
#ifndef PRELOAD_PROBES_JEMALLOC_NAMES_H
#define PRELOAD_PROBES_JEMALLOC_NAMES_H

#include "preload/state/allocator.h"

/* Finds where an arena keeps each mutex. Only for jemalloc 5.3, while the host has one thread. */
void jemalloc_learn_names(void);

/* A lock_describer. */
void jemalloc_describe(const struct allocator *allocator, struct capture_lock *lock);

#endif
