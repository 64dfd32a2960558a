/* The parts of the page that sum up. Each function fills the {{slot}} of its name in page.html. */
#ifndef REPORT_FORMATS_HTML_SUMMARY_H
#define REPORT_FORMATS_HTML_SUMMARY_H

#include <stdio.h>

#include "report/model/model.h"

void html_verdict(FILE *out, const struct report *report);
void html_findings(FILE *out, const struct report *report);
void html_kernel(FILE *out, const struct report *report);

#endif
