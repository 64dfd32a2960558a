/* What `heapjam tune` knows of a contended run, and the settings that it may try. */
#ifndef REPORT_ALLOCATORS_REMEDY_H
#define REPORT_ALLOCATORS_REMEDY_H

#include "report/model/report.h"

/* Holds no pointer, so that it can come from another process. */
struct symptoms {
    char version[48], prefix[16]; /* of the allocator; empty if unknown */
    uint32_t threads;             /* of the process that had most */
    uint32_t arena_limit, arena_default;
    bool cached_sizes_wait;  /* much of the waiting is for sizes that a thread cache takes */
    uint64_t uncached_bytes; /* the top of the size class above the cache that waited most, or 0 */
    enum finding_kind findings[FINDING_KINDS]; /* by the waiting that they explain */
    unsigned finding_count;
};

bool symptoms_include(const struct symptoms *symptoms, enum finding_kind finding);

/* An arena for each thread, and no fewer than the default. 0 if more arenas would not help. */
unsigned symptoms_arenas_wanted(const struct symptoms *symptoms);

/* A few environment variables that may make a program faster. */
struct remedy {
    const char *name;
    char **settings; /* NAME=VALUE, to be added to the user's environment; ended by NULL */
};

/* Appends a remedy with no settings to an array of struct remedy. The pointer lasts until the next
 * is added. The array's owner frees each one's settings with g_strfreev(). */
struct remedy *remedy_add(GArray *remedies, const char *name);

void remedy_set(struct remedy *remedy, const char *variable, const char *value);

/* The value that the command would see: the remedy's, or else the user's, or else "". */
const char *remedy_value(const struct remedy *remedy, const char *variable);

/* Sets "KEY=VALUE" or "KEY:VALUE" in a variable that holds a list of them, and keeps the others. */
void remedy_set_in_list(struct remedy *remedy, const char *variable, const char *separator,
                        const char *item);

#endif
