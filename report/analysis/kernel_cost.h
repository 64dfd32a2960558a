/* What it cost that the allocators gave memory back to the kernel and then took it again. */
#ifndef REPORT_ANALYSIS_KERNEL_COST_H
#define REPORT_ANALYSIS_KERNEL_COST_H

#include "report/model/report.h"

/* The threads' time in the system calls and in the page faults: an estimate, and 0 for a heap that
 * only grows. */
uint64_t report_kernel_cost_ns(const struct report *report);

#endif
