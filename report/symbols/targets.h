/* Where the calls and jumps in a capture's modules go. */
#ifndef REPORT_SYMBOLS_TARGETS_H
#define REPORT_SYMBOLS_TARGETS_H

#include "report/symbols/modules.h"

/* Each field is NULL or 0 unless it is certain. */
struct target {
    uint64_t from;      /* an address within the instruction */
    const char *symbol; /* an interned string */
    unsigned entry;     /* the operation, if this is an entry point of the allocator */
    struct image *image;
    struct scope *function; /* NULL for an entry point */
};

struct targets;

/* `prefix` is from embedded_allocator_prefix(). */
struct targets *targets_new(struct modules *modules, const char *prefix);
void targets_free(struct targets *targets);

/* The target of the call that a frame made. The site must have a function. If the call is to the
 * symbol `known` (which may be NULL), only that name is returned. Nearly every call is, which saves
 * indexing the module's symbols by name. */
struct target targets_of_call(struct targets *targets, const struct site *site, const char *known);

/* A struct target for each way in which a function may end in a jump. `targets` owns the array. */
const GArray *targets_of_jumps(struct targets *targets, const struct target *function);

#endif
