/* What every format and view gives its room to. */
#ifndef REPORT_ANALYSIS_EMPHASIS_H
#define REPORT_ANALYSIS_EMPHASIS_H

#include "report/analysis/verdict.h"

static inline bool report_kernel_matters(const struct report *report)
{
    return report_kernel_severity(report) >= SEVERITY_MODERATE;
}

/* The system calls come first only if no waits matter. */
static inline bool report_kernel_leads(const struct report *report)
{
    return report_kernel_matters(report) && report_lock_severity(report) < SEVERITY_MODERATE;
}

/* Whether there is more to say than one line, and so a reason for a log that nobody asked for. */
static inline bool report_is_eventful(const struct report *report)
{
    return report->totals.count || report->totals.unfinished_count || report_kernel_matters(report);
}

/* An allocator's label, to show beside a lock, stack or finding. NULL if there is only one. */
static inline const char *report_shown_label(const struct report *report, const char *label)
{
    return report->allocators->len > 1 ? label : NULL;
}

#endif
