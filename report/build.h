/* For the code that fills a report. The lists may hold a name twice until report_rank(). */
#ifndef REPORT_BUILD_H
#define REPORT_BUILD_H

#include "report/report.h"

enum {
    TIMELINE_INTERVALS_MAX = 128
};

static inline void add_to(uint64_t *sum, uint64_t amount)
{
    *sum = sum_of(*sum, amount);
}

static inline void raise_to(uint64_t *maximum, uint64_t value)
{
    *maximum = MAX(*maximum, sum_of(value, 0));
}

static inline void add_threads(uint32_t *sum, uint32_t threads)
{
    *sum = (uint32_t)MIN((uint64_t)*sum + threads, UINT32_MAX);
}

/* A table whose keys are GBytes, which it owns. */
GHashTable *bytes_table_new(void);

/* Takes `stack`, which has its frames and no figures yet. Returns the report's stack of that name,
 * which is an earlier one if there is any. */
struct stack *report_take_stack(struct report *report, enum role role, struct stack *stack);

/* Adds a copy of a stack, or else its figures to the report's stack of that name. */
void report_add_stack(struct report *report, enum role role, const struct stack *stack);

/* Adds waits at a moment since the report's start, widening the intervals if they run out. The
 * report's interval_ns must not be 0. */
void timeline_add(struct report *report, uint64_t moment_ns, struct interval waits);

/* Draws the findings from the ranked report of one process. */
void report_find_causes(struct report *report);

#endif
