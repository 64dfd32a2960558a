/* The lists of top stacks, for the {{stacks}} of page.html. */
#ifndef REPORT_FORMATS_HTML_STACKS_H
#define REPORT_FORMATS_HTML_STACKS_H

#include <stdio.h>

#include "report/model/model.h"

void html_stacks(FILE *out, const struct report *report);

#endif
