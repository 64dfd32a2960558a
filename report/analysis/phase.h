/* Finds the worst stretch of a report's timeline. */
#ifndef REPORT_ANALYSIS_PHASE_H
#define REPORT_ANALYSIS_PHASE_H

#include "report/model/report.h"

struct phase {
    uint64_t start_ns;    /* since the report's start */
    uint64_t duration_ns; /* 0 if there is none */
    double threads_lost;
};

/* The stretch in which far more threads waited than the report's `average`, and at least `least`.
 */
struct phase phase_find(const struct report *report, double average, double least);

#endif
