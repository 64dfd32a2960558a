/* From a capture's list of allocators to a report's. */
#ifndef REPORT_LOAD_CAPTURE_ALLOCATORS_H
#define REPORT_LOAD_CAPTURE_ALLOCATORS_H

#include "collector/reader.h"
#include "report/model/report.h"

/* Gives each allocator a label that no other has. */
void capture_allocator_labels(const struct capture *capture,
                              const char *labels[CAPTURE_ALLOCATORS]);

/* Fills in the list and the summary. The report must have its stacks and locks. */
void report_add_allocators(struct report *report, const struct capture *capture,
                           const char *const labels[CAPTURE_ALLOCATORS]);

/* Whether none of the waits of the allocators that the process uses can be seen. */
bool capture_sees_no_waits(const struct capture *capture);

#endif
