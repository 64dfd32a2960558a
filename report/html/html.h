/* The parts of the HTML report. Each function fills the {{slot}} of its name in page.html. */
#ifndef REPORT_HTML_HTML_H
#define REPORT_HTML_HTML_H

#include <stdio.h>

#include "report/report.h"

extern const char html_page[], html_style[], html_script[];

/* Like fprintf(), but every argument is escaped as text. Pass names through words_safe() first. */
void html_printf(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

void html_verdict(FILE *out, const struct report *report);
void html_findings(FILE *out, const struct report *report);
void html_timeline(FILE *out, const struct report *report);
void html_tables(FILE *out, const struct report *report);
void html_stacks(FILE *out, const struct report *report);

/* The flame graph's stacks, as JSON that is safe inside a script element. */
void html_data(FILE *out, const struct report *report);

#endif
