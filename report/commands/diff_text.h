/* The text of `heapjam diff`. */
#ifndef REPORT_COMMANDS_DIFF_TEXT_H
#define REPORT_COMMANDS_DIFF_TEXT_H

#include <stdio.h>

#include "report/analysis/diff.h"

/* `top` is the number of stacks to show of each kind of change. */
void diff_write_text(FILE *out, const struct diff *diff, unsigned top);

#endif
