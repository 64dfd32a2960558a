/* What a reader must know before trusting a report. */
#ifndef REPORT_ANALYSIS_CAVEATS_H
#define REPORT_ANALYSIS_CAVEATS_H

#include "report/model/report.h"

/* Warnings about what the figures leave out: the allocator's note, waits without a stack or an end,
 * a killed or running process, and the remarks. The caller unrefs the array of strings. */
GPtrArray *report_caveats(const struct report *report);

#endif
