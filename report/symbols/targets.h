/* Where the calls and jumps in a capture's modules go. */
#ifndef REPORT_SYMBOLS_TARGETS_H
#define REPORT_SYMBOLS_TARGETS_H

#include "report/symbols/modules.h"

/* Each field is NULL or 0 unless it is certain. */
struct target {
    uint64_t from;      /* an address within the instruction */
    const char *symbol; /* a shared string */
    const char *entry;  /* the operation, if this is an entry point of the allocator */
    struct image *image;
    struct scope *function; /* NULL for an entry point */
};

struct targets;

/* `prefix` is from allocator_prefix(). */
struct targets *targets_new(struct modules *modules, const char *prefix);
void targets_free(struct targets *targets);

/* Of the call that a frame made. The site must have a function. It is quickest if the call was to
 * `likely`, which may be NULL. */
struct target targets_of_call(struct targets *targets, const struct site *site,
                              struct scope *likely);

/* A struct target for each way in which a function may end in a jump. `targets` owns the array. */
const GArray *targets_of_jumps(struct targets *targets, const struct target *function);

#endif
