/* What a thread was doing in the allocator: the capture's enum operation, and a few more that only
 * a stack's frames reveal. */
#ifndef REPORT_MODEL_OPERATION_H
#define REPORT_MODEL_OPERATION_H

#include <stdbool.h>

#include "collector/capture.h"

enum {
    OP_FORK = OP_COUNT,
    OP_THREAD_EXIT,
    OP_BACKGROUND, /* a thread that the allocator itself started */
    OP_INTERNAL,   /* in the allocator, with no sign of why */
    OP_REPORTED_COUNT,
};

/* The name that reports show, as an interned string. NULL for OP_NONE. */
const char *operation_label(unsigned operation);

/* The inverse of operation_label(), for operations below `end`. OP_NONE if none has that name. */
unsigned operation_with_label(const char *label, unsigned end);

/* Whether it takes every arena's lock, or works through a whole arena. */
bool operation_visits_whole_heap(unsigned operation);

#endif
