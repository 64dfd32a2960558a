/* What jemalloc's files share: the probe, the names of its locks, the sizes of its blocks, and
 * finding it in a program. */
#ifndef PRELOAD_PROBES_JEMALLOC_H
#define PRELOAD_PROBES_JEMALLOC_H

#include "collector/capture.h"
#include "preload/loader/object.h"

typedef int mallctl_function(const char *, void *, size_t *, void *, size_t);

/* Where things are in a program that has jemalloc linked in. All zero if it is stripped. */
struct linked_jemalloc {
    struct range slow_path;
    mallctl_function *mallctl;
    const void *background_routine;
};

/* Reads the program's file, if its imports allow that it has jemalloc. */
bool jemalloc_find_linked(const struct object *program, struct linked_jemalloc *linked);
void jemalloc_attach_linked(const struct linked_jemalloc *linked);

/* Learns jemalloc's settings and where an arena keeps each of its mutexes. */
void jemalloc_survey(mallctl_function *mallctl);
void jemalloc_describe(struct capture_lock *lock);

/* For the survey: reads a value with mallctl(), and finds the sizes from arena 0 and its base. */
bool jemalloc_read(const char *name, void *value, size_t size);
void jemalloc_learn_sizes(struct range arena, uintptr_t base);

/* The usable size of an allocated block, or 0. It doesn't call jemalloc. */
size_t jemalloc_block_size(uintptr_t block);

struct mutex_trace {
    size_t count;
    uintptr_t mutexes[1024];
};

/* Until it is called with NULL, notes each mutex that jemalloc takes on this thread. */
void jemalloc_trace(struct mutex_trace *trace);

/* jemalloc gathers its statistics at the first mallctl(), which was ours. This gathers them again
 * for the host's first. */
void jemalloc_before_host_control(void);

#endif
