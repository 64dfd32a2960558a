/* The report of what happened between two snapshots of one process.
 *
 * A wait belongs to the window in which it ended, with its whole length, so that consecutive
 * windows add up exactly. What it had spent before the window is in `totals.carried_ns`, which the
 * verdict leaves out. docs/windows.md says what becomes of the figures that can't be subtracted. */
#ifndef REPORT_ANALYSIS_BETWEEN_H
#define REPORT_ANALYSIS_BETWEEN_H

#include "report/model/report.h"

/* Whether both are of one process and start at the same time, as two snapshots do. */
bool reports_are_snapshots(const struct report *one, const struct report *other);

/* Of two such reports, whether the first was made before the second. */
bool snapshot_is_earlier(const struct report *one, const struct report *other);

/* A new, ranked report with findings of its own. The two must be snapshots, in this order. */
struct report *report_between(const struct report *earlier, const struct report *later);

/* For a comparison. If the two are snapshots from different times, in either order, the later one
 * is replaced by the time between them, with a remark that says so. Returns whether it was. */
bool reports_separate(struct report **one, struct report **other);

#endif
