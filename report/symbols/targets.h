/* Where the calls and jumps in a capture's modules go. */
#ifndef REPORT_SYMBOLS_TARGETS_H
#define REPORT_SYMBOLS_TARGETS_H

#include "report/symbols/modules.h"

/* Each field is NULL or 0 unless it is certain. */
struct target {
    uint64_t from;      /* an address within the instruction */
    const char *symbol; /* a shared string */
    unsigned entry;     /* the operation, if this is an entry point of the allocator */
    struct image *image;
    struct scope *function; /* NULL for an entry point */
};

struct targets;

/* `prefix` is from allocator_prefix(). */
struct targets *targets_new(struct modules *modules, const char *prefix);
void targets_free(struct targets *targets);

/* Of the call that a frame made. The site must have a function. A call to the symbol `known`, which
 * may be NULL, is not looked up: that is nearly every call, and spares indexing the names. */
struct target targets_of_call(struct targets *targets, const struct site *site, const char *known);

/* A struct target for each way in which a function may end in a jump. `targets` owns the array. */
const GArray *targets_of_jumps(struct targets *targets, const struct target *function);

#endif
