/* The flame graph's data. view.js describes its shape. */
#ifndef REPORT_FORMATS_HTML_DATA_H
#define REPORT_FORMATS_HTML_DATA_H

#include <stdio.h>

#include "report/display/display.h"

/* The flame graph's stacks, as JSON that is safe inside a script element. */
void html_data(FILE *out, const struct report *report);

/* "waiters", "holders" or "kernel": what the data and the script call a role. */
const char *html_role_name(enum role role);

/* Frames of a lower kind are not the program's own in this stack. */
enum frame_kind html_own_kind(const struct stack *stack);

#endif
