/* Restores the frames of functions that are missing from a stack because they made a tail call. */
#ifndef REPORT_SYMBOLS_TAIL_CALLS_H
#define REPORT_SYMBOLS_TAIL_CALLS_H

#include "report/symbols/modules.h"

/* Where a call ended up: in the next frame, or in the allocator. With neither, it is unknown. */
struct callee {
    const struct site *site;
    unsigned operation;
    bool adjacent; /* false if the walk may have skipped a frame, as one by frame pointers can */
};

struct tail_calls;

/* `prefix` is from embedded_allocator_prefix(). */
struct tail_calls *tail_calls_new(struct modules *modules, const char *prefix);
void tail_calls_free(struct tail_calls *tail_calls);

/* Appends, innermost first, the frames that certainly lie between the callee and its caller. */
void tail_calls_restore(struct tail_calls *tail_calls, const struct site *caller,
                        struct callee callee, GPtrArray *frames);

#endif
