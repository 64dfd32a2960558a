/* Threads whose names differ only in their numbers, added up. */
#ifndef REPORT_ANALYSIS_THREAD_POOLS_H
#define REPORT_ANALYSIS_THREAD_POOLS_H

#include "report/model/report.h"

/* The report's struct thread_group, by time, with one for each pool. Its name has a * for the
 * number: "http-worker-*", "pool-1-thread-*". The caller unrefs the array. */
GArray *report_thread_pools(const struct report *report);

#endif
