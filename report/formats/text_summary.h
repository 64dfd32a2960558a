/* The one-screen summary that is printed when a traced program ends. */
#ifndef REPORT_FORMATS_TEXT_SUMMARY_H
#define REPORT_FORMATS_TEXT_SUMMARY_H

#include <stdio.h>

#include "report/formats/text_page.h"

/* One screen, for stderr: the verdict and the top stacks. One line if there were no waits,
 * and the system calls don't matter. */
void text_write_summary(FILE *out, const struct report *report, const struct text_options *options);

#endif
