/* The timeline and the tables. Each of the first three fills the {{slot}} of its name in
 * page.html. */
#ifndef REPORT_FORMATS_HTML_CHARTS_H
#define REPORT_FORMATS_HTML_CHARTS_H

#include <stdio.h>

#include "report/model/model.h"

void html_timeline(FILE *out, const struct report *report);
void html_call_sites(FILE *out, const struct report *report);
void html_tables(FILE *out, const struct report *report);

void html_call_table(FILE *out, const struct report *report);

#endif
