/* The same stacks in two reports: two runs for `diff`, or two moments of one run for `top`. */
#ifndef REPORT_ANALYSIS_COMPARE_H
#define REPORT_ANALYSIS_COMPARE_H

#include "report/model/report.h"

struct stack_pair {
    const struct stack *stack; /* the later report's if it has one; the first of those that match */
    struct interval before, after;
};

/* A struct stack_pair for each key in either list. The pairs point into the lists. */
GArray *pair_stacks(const GPtrArray *before, const GPtrArray *after, enum key_detail detail);

static inline uint64_t measure_of(struct interval waits, enum sort_key key)
{
    return key == SORT_WAIT ? waits.wait_ns : waits.count;
}

/* 0 if the duration is. */
static inline double per_second(uint64_t amount, uint64_t duration_ns)
{
    return duration_ns ? (double)amount * 1e9 / (double)duration_ns : 0;
}

#endif
