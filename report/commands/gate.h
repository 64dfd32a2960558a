/* The gates of `run`, `attach` and `diff`. Each returns 0, STATUS_ABOVE_LIMIT, or
 * STATUS_OWN_FAILURE if it could not see, and prints its reason. `ignored` has the globs of
 * --ignore, or is NULL. */
#ifndef REPORT_COMMANDS_GATE_H
#define REPORT_COMMANDS_GATE_H

#include "report/model/report.h"

enum {
    STATUS_ABOVE_LIMIT = 124
};

#define IGNORE_HELP                                                                                \
    "leave a program, a script or an unseen allocator out of --fail-above; it may be a glob, and " \
    "may be repeated"

/* Fails if more than `limit` threads were waiting on average, in the whole run or in a part. */
int gate_on_limit(const struct report *report, double limit, const GPtrArray *ignored);

/* Fails if that figure grew by more than `limit`, for the whole run or for a program. */
int gate_on_growth(const struct report *before, const struct report *after, double limit,
                   const GPtrArray *ignored);

#endif
