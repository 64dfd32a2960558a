/* What a report knows of the traced processes' allocators. */
#ifndef REPORT_MODEL_ALLOCATOR_H
#define REPORT_MODEL_ALLOCATOR_H

#include <stdbool.h>

#include "collector/capture.h"

struct allocator {
    /* "glibc", or "jemalloc in libarrow.so" for one beside that of malloc(). Locks, stacks and
     * findings refer to it by this. */
    const char *label;
    const char *name; /* never NULL; "glibc+jemalloc" after a merge of both */
    const char *version, *note;
    const char *module;   /* the path of the file that holds it */
    const char *prefix;   /* of a jemalloc's functions and its variable, as in "je_" */
    const char *settings; /* see allocator_setting() */
    enum coverage coverage;
    uint32_t arena_limit, arena_default;
    bool limit_set_by_mallopt;
    uint64_t thread_cache_max;
    uint64_t count, wait_ns; /* of the waits for its locks */
};

/* One of which nothing is known, not even the name. */
struct allocator allocator_unknown(void);
bool allocator_is_unknown(const struct allocator *allocator);

/* Whether `names`, which is the name of a struct allocator, is or includes `name`. */
bool allocator_names_include(const char *names, const char *name);

/* "glibc+jemalloc", with each name or label once. */
const char *allocator_join_names(const char *names, const char *more);

/* A setting that was in force, such as "dirty_decay_ms", or `fallback` if it is unknown. */
int64_t allocator_setting(const struct allocator *allocator, const char *key, int64_t fallback);

/* Joins the notes, and keeps the coverage only if both have the same. */
void allocator_merge_coverage(struct allocator *into, const struct allocator *from);

/* That too, joins the names and adds up the waits. Any other fact on which the two differ becomes
 * unknown. */
void allocator_merge(struct allocator *into, const struct allocator *from);

#endif
