/* The JSON of `heapjam diff`, which docs/command.md describes. */
#ifndef REPORT_COMMANDS_DIFF_JSON_H
#define REPORT_COMMANDS_DIFF_JSON_H

#include <stdio.h>

#include "report/analysis/diff.h"

void diff_write_json(FILE *out, const struct diff *diff);

#endif
