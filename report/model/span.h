/* Which process a report is of, and which part of its life.
 *
 * A process is known by its host, its pid and the time at which its tracing began. A snapshot
 * covers its life from then on. A window starts later, by its `window_offset_ns`. */
#ifndef REPORT_MODEL_SPAN_H
#define REPORT_MODEL_SPAN_H

#include "report/model/report.h"

/* False if a start is unknown. */
bool process_is_same(const struct process *one, const struct process *other);

/* Where the covered time ends, counted from when tracing began. */
uint64_t process_end_offset_ns(const struct process *process);

/* The process of a report that has only one; else NULL. */
struct process *report_only_process(const struct report *report);

bool reports_are_of_one_process(const struct report *one, const struct report *other);

/* Whether it leaves out the start of every process. */
bool report_is_window(const struct report *report);

/* By the wall clock. Both are 0 if no start is known. */
uint64_t report_start_ns(const struct report *report);
uint64_t report_end_ns(const struct report *report);

/* The waiting within the covered time: with unfinished waits, and without what came before. */
uint64_t report_waiting_ns(const struct report *report);

/* A merged report lists a process once for each separate part of its life. */
struct process_census {
    guint processes; /* different ones */
    uint64_t threads;
    bool overlaps; /* some time of one process is covered twice */
};

struct process_census report_census(const struct report *report);

static inline const struct process *report_process_at(const struct report *report, guint index)
{
    return &g_array_index(report->processes, struct process, index);
}

#endif
