/* Tells which allocators an object holds, whether or not it has symbols. */
#ifndef PRELOAD_PROBES_RECOGNISE_H
#define PRELOAD_PROBES_RECOGNISE_H

#include "preload/elf/object.h"

enum {
    RECOGNISED_MAX = 6
};

struct recognised {
    unsigned count;
    const char *names[RECOGNISED_MAX]; /* of their probes */
    char jemalloc_prefix[32];          /* of its settings: "je_" if it reads JE_MALLOC_CONF */
};

void recognise_configure(char **environment);

/* Most objects are ruled out by their imports. Of the others it reads the file, as elf/file.h says.
 */
void recognise(const struct object *object, struct recognised *found);

/* The name of a function that most of that allocator's code can be reached from, or NULL. */
const char *recognise_internal_function(const char *allocator);

#endif
