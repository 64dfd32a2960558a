/* Figures derived from a report, and how severe its contention is. */
#ifndef REPORT_ANALYSIS_VERDICT_H
#define REPORT_ANALYSIS_VERDICT_H

#include "report/analysis/parts.h"
#include "report/analysis/phase.h"

enum {
    NOTICEABLE_WAIT_NS = 10000000
};

/* The wall time in which any of the processes ran. Overlapping runs count once. */
uint64_t report_duration_ns(const struct report *report);

/* A time divided by that, or 0 if that is unknown. */
double report_per_wall_time(const struct report *report, uint64_t ns);

/* How many threads were waiting on average, unfinished waits included. */
double report_threads_lost(const struct report *report);

/* How many CPUs the processes kept busy on average, or 0 if that is unknown. */
double report_busy_cpus(const struct report *report);

/* See kernel_cost.h. */
uint64_t report_kernel_cost_ns(const struct report *report);

/* The wait time that `fraction` (0 to 1) of the waits did not exceed, within about 3%. */
uint64_t report_percentile_ns(const struct report *report, double fraction);

enum severity {
    SEVERITY_UNKNOWN, /* some waits may have been missed, or there were too few to judge */
    SEVERITY_NEGLIGIBLE,
    SEVERITY_MODERATE,
    SEVERITY_SEVERE,
};

/* Of the waiting for locks, of the kernel's cost, and the worse of those. One severe part
 * (see parts.h) makes the whole severe. */
enum severity report_lock_severity(const struct report *report);
enum severity report_kernel_severity(const struct report *report);
enum severity report_severity(const struct report *report);

/* The time of a handful of waits is up to the scheduler, unless their holders kept the lock. */
bool report_has_too_few_waits(const struct report *report);

/* A lock for which a thread waited throughout a window, or NULL. */
const struct lock *report_stuck_lock(const struct report *report);

/* What this many waiting threads would mean, beside the CPUs that the processes kept busy. */
enum severity report_severity_of_loss(const struct report *report, double threads_lost);

/* A time in which the waiting was at least moderate, and much worse than on average. */
struct phase report_worst_phase(const struct report *report);

/* "unknown", "negligible", "moderate" or "severe". */
const char *severity_name(enum severity severity);

/* The same for people, as in the verdict: "inconclusive" in place of "unknown". */
const char *severity_word(enum severity severity);

/* "none", "partial" or "full". */
const char *coverage_name(enum coverage coverage);

#endif
