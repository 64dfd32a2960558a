/* Sorts a report's lists, and adds up the entries that have the same name. */
#ifndef REPORT_ANALYSIS_RANK_H
#define REPORT_ANALYSIS_RANK_H

#include "report/model/report.h"

/* Puts every list in order. A report that was just loaded is ranked already, by its `sort`. */
void report_rank(struct report *report, enum sort_key sort);

#endif
