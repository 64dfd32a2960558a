/* The flame graph's data. page.js describes its shape. */
#ifndef REPORT_FORMATS_HTML_DATA_H
#define REPORT_FORMATS_HTML_DATA_H

#include <stdio.h>

#include "report/model/report.h"

/* The flame graph's stacks, as JSON that is safe inside a script element. */
void html_data(FILE *out, const struct report *report);

#endif
