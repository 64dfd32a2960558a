/* Adds up the reports of different times of one process. Unlike a merge of several processes, it
 * counts each thread, the resident memory and a wait that spans two windows only once. */
#ifndef REPORT_ANALYSIS_JOIN_H
#define REPORT_ANALYSIS_JOIN_H

#include "report/model/report.h"

/* Both are ranked. `later` has one process, starts no earlier than the last one of `into`, and is
 * freed. `into` ends up ranked and without findings: work them out again after the last call. */
void report_join(struct report *into, struct report *later);

#endif
