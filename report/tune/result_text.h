/* An experiment's result as text. */
#ifndef REPORT_TUNE_RESULT_TEXT_H
#define REPORT_TUNE_RESULT_TEXT_H

#include <stdio.h>

#include "report/tune/experiment.h"

/* A sentence or two, as an interned string. */
const char *experiment_conclusion(const struct experiment *experiment);

void experiment_write_text(FILE *out, const struct experiment *experiment);

#endif
