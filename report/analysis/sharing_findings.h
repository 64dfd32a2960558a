/* The findings on why threads meet at the same lock. */
#ifndef REPORT_ANALYSIS_SHARING_FINDINGS_H
#define REPORT_ANALYSIS_SHARING_FINDINGS_H

#include "report/analysis/evidence.h"

finder find_few_arenas, find_shared_manual_arena, find_small_thread_caches, find_above_thread_cache,
    find_cross_thread_free;

#endif
