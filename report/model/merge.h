/* Adds stacks, or a whole report, to a report. Its lists may then hold a name twice, until
 * report_rank(). */
#ifndef REPORT_MODEL_MERGE_H
#define REPORT_MODEL_MERGE_H

#include "report/model/report.h"

/* Takes `stack`, which has its frames and no figures yet. Returns the report's stack of that name,
 * which is an earlier one if there is any. */
struct stack *report_take_stack(struct report *report, enum role role, struct stack *stack);

/* Adds a copy of a stack, or else its figures to the report's stack of that name. */
void report_add_stack(struct report *report, enum role role, const struct stack *stack);

/* Adds `from` to `into`, matching stacks, locks and threads by name. Rank the result afterwards. */
void report_merge(struct report *into, const struct report *from);

#endif
