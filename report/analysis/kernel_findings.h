/* The findings on memory that an allocator gives back and then takes again. */
#ifndef REPORT_ANALYSIS_KERNEL_FINDINGS_H
#define REPORT_ANALYSIS_KERNEL_FINDINGS_H

#include "report/analysis/evidence.h"

finder find_heap_trimming, find_mmap_per_block, find_eager_purge;

/* Advises on the memory that these stacks give back. The one with the most comes first. */
void advise_on_releases(const struct evidence *evidence, GPtrArray *releases,
                        struct remedy *remedy);

/* "trimming the heap" and so on. */
const char *release_activity(const struct evidence *evidence, const struct stack *release);

#endif
