/* What it cost that the allocators gave memory back to the kernel and then took it again. */
#ifndef REPORT_ANALYSIS_KERNEL_COST_H
#define REPORT_ANALYSIS_KERNEL_COST_H

#include "report/model/report.h"

/* The page faults that were for memory which had been given back: an estimate. */
uint64_t report_repeated_faults(const struct report *report);

/* The threads' time in those faults and in the system calls: an estimate, and 0 for a heap that
 * only grows. */
uint64_t report_kernel_cost_ns(const struct report *report);

#endif
