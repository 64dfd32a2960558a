/* The findings on why a lock stayed held. */
#ifndef REPORT_ANALYSIS_HOLDER_FINDINGS_H
#define REPORT_ANALYSIS_HOLDER_FINDINGS_H

#include "report/analysis/evidence.h"

finder find_long_holder, find_preempted_holder;

/* Whether most of the waiting was for want of a CPU. */
bool cpus_were_short(const struct evidence *evidence);

#endif
