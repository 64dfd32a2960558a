/* The report as text. Write errors are left in the stream, for the caller to check. */
#ifndef REPORT_FORMATS_TEXT_H
#define REPORT_FORMATS_TEXT_H

#include <stdio.h>

#include "report/formats/text_page.h"

/* Everything: the verdict, findings, stacks, holders, system calls and tables. */
void text_write(FILE *out, const struct report *report, const struct text_options *options);

/* Sentences on the waiting that no holder caused. NULL if the report has no holders. */
const char *text_of_handoff(const struct report *report);

#endif
