/* Matches the stacks of two reports, for `diff`. */
#ifndef REPORT_ANALYSIS_COMPARE_H
#define REPORT_ANALYSIS_COMPARE_H

#include "report/model/report.h"

struct stack_pair {
    const struct stack *stack; /* the first with this key, from the later report if it has one */
    struct waits before, after;
    uint64_t released_before, released_after; /* bytes, by system calls */
};

/* A struct stack_pair for each key in either list. The pairs point into the lists. */
GArray *match_stacks(const GPtrArray *before, const GPtrArray *after, enum key_detail detail);

static inline uint64_t waits_by_key(struct waits waits, enum sort_key key)
{
    return key == SORT_WAIT ? waits.wait_ns : waits.count;
}

/* Returns 0 for a duration of 0. */
static inline double per_second(uint64_t amount, uint64_t duration_ns)
{
    return duration_ns ? (double)amount * 1e9 / (double)duration_ns : 0;
}

#endif
