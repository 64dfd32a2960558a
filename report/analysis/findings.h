/* Finds the causes of contention in a report. */
#ifndef REPORT_ANALYSIS_FINDINGS_H
#define REPORT_ANALYSIS_FINDINGS_H

#include "report/model/report.h"

/* Draws the findings from the ranked report of one process. */
void report_find_causes(struct report *report);

#endif
