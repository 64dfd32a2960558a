/* What a report keeps of each process, so that it can be judged and named after a merge. */
#ifndef REPORT_ANALYSIS_PROCESS_H
#define REPORT_ANALYSIS_PROCESS_H

#include "report/model/report.h"

/* For a report of one process: fills in that one's totals, executable and script. */
void report_describe_process(struct report *report);

#endif
