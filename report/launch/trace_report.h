/* Merges a trace's captures into one report. */
#ifndef REPORT_LAUNCH_TRACE_REPORT_H
#define REPORT_LAUNCH_TRACE_REPORT_H

#include "report/launch/trace.h"
#include "report/load/input_reader.h"

/* The report of all processes, to be ranked. With no capture it says why there is none. */
struct report *trace_report(struct trace *trace, struct input_reader *reader);

#endif
