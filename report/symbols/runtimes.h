/* What is known of the runtimes that generate code: how they name it, and how to make them. */
#ifndef REPORT_SYMBOLS_RUNTIMES_H
#define REPORT_SYMBOLS_RUNTIMES_H

#include <sys/types.h>

#include "report/model/report.h"

/* Sets the frame's function, file and line from its symbol, which is a name from a perf map. The
 * function is the same in every run, and whichever of a runtime's compilers made the code. */
void runtime_describe_frame(struct frame *frame);

/* For a report with no named generated code: says which flags would name it. NULL if the stacks
 * show no runtime. */
const char *runtime_advice(const struct report *report);

/* For a report that has named generated code: a warning if its stacks may skip callers, or NULL. */
const char *runtime_warning(const struct report *report);

/* Whether a running process was started with a flag that makes it write a map. */
bool runtime_was_asked_for_map(pid_t pid);

#endif
