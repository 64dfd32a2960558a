/* Adds stacks, or a whole report, to a report. Its lists may then hold a name twice, until
 * report_rank(). */
#ifndef REPORT_MODEL_MERGE_H
#define REPORT_MODEL_MERGE_H

#include "report/model/report.h"

/* Takes ownership of `stack`, which has frames but no figures yet, and returns the report's stack
 * with that key. If the report had one already, `stack` is freed. */
struct stack *report_adopt_stack(struct report *report, enum role role, struct stack *stack);

/* Adds the stack's figures to the report's stack with the same key, which is created if need be. */
void report_add_stack(struct report *report, enum role role, const struct stack *stack);

/* Adds up the stacks whose frames have been changed, and are now equal. */
void report_regroup_stacks(struct report *report);

/* Adds `from` to `into`, matching stacks, locks and threads by name. Rank the result afterwards. */
void report_merge(struct report *into, const struct report *from);

/* A new report with everything but the findings. */
struct report *report_copy(const struct report *report);

/* Removes the stacks whose count is 0. Rank the result afterwards. */
void report_drop_empty_stacks(struct report *report, enum role role);

#endif
