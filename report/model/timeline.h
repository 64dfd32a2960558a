/* A report's waits over time, in a bounded number of equal intervals. */
#ifndef REPORT_MODEL_TIMELINE_H
#define REPORT_MODEL_TIMELINE_H

#include "report/model/report.h"

/* Adds waits at a time since the report's start. If the intervals don't reach that far, their
 * length is doubled until they do. The report's interval_ns must not be 0. */
void timeline_add(struct report *report, uint64_t moment_ns, struct waits waits);

/* The same for waits that are known only to lie between two times: it spreads them evenly. */
void timeline_spread(struct report *report, uint64_t start_ns, uint64_t end_ns, struct waits waits);

/* Adds the timeline of `from`, aligned by the wall clock. Call it before adding the processes. */
void timeline_merge(struct report *into, const struct report *from);

/* From the report's start to its end, which comes within the last interval. */
double timeline_length_ns(const struct report *report);

/* The threads that waited on average in these intervals, as far as the report reaches. */
double timeline_threads_waiting(const struct report *report, guint first, guint count);

#endif
