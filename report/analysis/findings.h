/* Finds the causes of contention in a report. */
#ifndef REPORT_ANALYSIS_FINDINGS_H
#define REPORT_ANALYSIS_FINDINGS_H

#include "report/model/report.h"

/* Adds findings to the ranked report of one process, unless its contention is below moderate. */
void report_add_findings(struct report *report);

#endif
