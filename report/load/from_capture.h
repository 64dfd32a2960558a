/* Turns an opened capture into a report. */
#ifndef REPORT_LOAD_FROM_CAPTURE_H
#define REPORT_LOAD_FROM_CAPTURE_H

#include "collector/reader.h"
#include "report/model/report.h"
#include "report/symbols/symbolizer.h"

/* Returns a ranked report, which does not point into the capture. `live` says that its process is
 * still running. */
struct report *report_of_capture(const struct capture *capture, bool live,
                                 struct symbolizer *symbolizer);

#endif
