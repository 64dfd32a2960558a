/* What a thread was doing in the allocator: the capture's enum operation, and a few more that only
 * a stack's frames reveal. */
#ifndef REPORT_MODEL_OPERATION_H
#define REPORT_MODEL_OPERATION_H

#include "collector/operations.h"

enum {
    OP_FORK = OP_COUNT,
    OP_THREAD_EXIT,
    OP_BACKGROUND, /* a thread that the allocator itself started */
    OP_INTERNAL,   /* in the allocator, with no sign of why */
    OP_REPORTED_COUNT,
};

/* The name that reports show, as an interned string. NULL for OP_NONE. */
const char *operation_label(unsigned operation);

/* The inverse of operation_label(). OP_NONE if none has that name. */
unsigned operation_with_label(const char *label);

/* OPERATION_MAINTAINS and so on. */
unsigned operation_flags(unsigned operation);

#endif
