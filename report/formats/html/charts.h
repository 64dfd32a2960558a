/* The parts of the page that have bars. Each function fills the {{slot}} of its name in
 * page.html. */
#ifndef REPORT_FORMATS_HTML_CHARTS_H
#define REPORT_FORMATS_HTML_CHARTS_H

#include <stdio.h>

#include "report/model/report.h"

void html_timeline(FILE *out, const struct report *report);
void html_tables(FILE *out, const struct report *report);
void html_stacks(FILE *out, const struct report *report);

#endif
