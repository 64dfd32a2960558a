/* Merges a trace's captures into one report. */
#ifndef REPORT_LAUNCH_TRACE_REPORT_H
#define REPORT_LAUNCH_TRACE_REPORT_H

#include "report/launch/trace.h"
#include "report/load/input_reader.h"

/* After trace_finish(): the merged report of all processes, not yet ranked. Its note says which are
 * missing, and why. */
struct report *trace_report(struct trace *trace, struct input_reader *reader);

#endif
