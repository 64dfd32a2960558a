/* Turns an opened capture into a report. */
#ifndef REPORT_LOAD_FROM_CAPTURE_H
#define REPORT_LOAD_FROM_CAPTURE_H

#include "collector/reader.h"
#include "report/model/report.h"
#include "report/symbols/symbolizer.h"

/* Returns a ranked report without findings, which does not point into the capture. `live_at_ns` is
 * the monotonic time of the copy if its process was still running then, and otherwise 0. */
struct report *report_of_capture(const struct capture *capture, uint64_t live_at_ns,
                                 struct symbolizer *symbolizer);

#endif
