/* Finds out which of arena 0's mutexes is which, without symbols and without jemalloc's headers.
 * Nothing rests on a version's order of fields or of locking: a name is one that jemalloc gave. */
#ifndef PRELOAD_PROBES_JEMALLOC_SURVEY_H
#define PRELOAD_PROBES_JEMALLOC_SURVEY_H

#include "preload/state/allocator.h"

struct jemalloc_survey {
    uintptr_t control_mutex, base_mutex; /* outside the arena; 0 if unknown */
    size_t count;
    struct arena_mutex {
        uintptr_t address;
        const char *name; /* NULL for a bin's, and if it is unknown */
        uint32_t bytes;   /* of a bin's blocks, or 0 */
        uint16_t shards;  /* this is the first of so many */
        uint16_t stride;  /* from one shard's to the next */
    } mutexes[96];
};

/* It may be called when jemalloc_learn_names() may. */
void jemalloc_survey(const struct allocator *allocator, struct jemalloc_survey *survey);

#endif
