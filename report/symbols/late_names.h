/* Adds names and lines to a report that was read from JSON, from files that its writer lacked. */
#ifndef REPORT_SYMBOLS_LATE_NAMES_H
#define REPORT_SYMBOLS_LATE_NAMES_H

#include "report/model/report.h"
#include "report/symbols/symbolizer.h"

/* Does nothing, and returns false, unless the symbolizer has a root or debug folders. Stacks that
 * become equal are added up, and remarks and findings follow. Rank the report afterwards. */
bool report_add_late_names(struct report *report, struct symbolizer *symbolizer);

#endif
