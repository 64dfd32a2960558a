/* What the page says about the report's processes. */
#ifndef REPORT_FORMATS_HTML_PROCESSES_H
#define REPORT_FORMATS_HTML_PROCESSES_H

#include <stdio.h>

#include "report/model/model.h"

/* For the slots of these names in page.html. A list of several stands near the top, and a single
 * process at the end. */
void html_process(FILE *out, const struct report *report);
void html_processes(FILE *out, const struct report *report);

/* Which process gave the finding's evidence, if the report has several. */
void html_finding_source(FILE *out, const struct report *report, const struct finding *finding);

#endif
