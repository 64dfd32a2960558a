/* What a report knows of the traced processes' allocator. */
#ifndef REPORT_MODEL_ALLOCATOR_H
#define REPORT_MODEL_ALLOCATOR_H

#include <stdbool.h>

#include "collector/capture.h"

struct allocator {
    const char *name; /* never NULL; "glibc+jemalloc" after a merge of both */
    const char *version, *note;
    const char *prefix; /* of the functions of a jemalloc inside the program, as in "je_" */
    enum coverage coverage;
    uint32_t arena_limit, arena_default;
    bool limit_set_by_mallopt; /* known only from a capture */
    uint64_t thread_cache_max;
};

/* One of which nothing is known, not even the name. */
struct allocator allocator_unknown(void);
bool allocator_is_unknown(const struct allocator *allocator);

/* Whether `names`, which is the name of a struct allocator, is or includes `name`. */
bool allocator_names_include(const char *names, const char *name);

/* Joins the names and the notes. Any other fact on which the two differ becomes unknown. */
void allocator_merge(struct allocator *into, const struct allocator *from);

#endif
