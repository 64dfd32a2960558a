/* Finds the causes of what a report shows, each with its evidence and one thing to try. */
#ifndef REPORT_ANALYSIS_FINDINGS_H
#define REPORT_ANALYSIS_FINDINGS_H

#include "report/model/report.h"

/* Adds findings to the ranked report of one process, for each cost that is moderate or worse. */
void report_add_findings(struct report *report);

#endif
