/* The descendants that escaped tracing, as far as the library's notes of each exec show them. */
#ifndef REPORT_LAUNCH_ESCAPES_H
#define REPORT_LAUNCH_ESCAPES_H

#include "collector/common/exec_notes.h"
#include "report/launch/scratch.h"

struct escapes {
    struct exec_notes *table; /* NULL if it could not be made */
    uint32_t written;         /* its count at the last look */
    struct escape *found;     /* one for each note */
};

void escapes_init(struct escapes *escapes, struct scratch *scratch);
void escapes_clear(struct escapes *escapes);

/* Looks at the programs that are new, while their files are still there. */
void escapes_examine(struct escapes *escapes);

/* The interned programs whose captures could not reach us. The caller unrefs the array. */
GPtrArray *escapes_lost(struct escapes *escapes);

/* Interned sentences on those that no glob of `ignored` matches. `known` is NULL, or an interned
 * program that has been explained already. The caller unrefs the array. */
GPtrArray *escapes_remarks(struct escapes *escapes, const GPtrArray *ignored, const char *known);

#endif
