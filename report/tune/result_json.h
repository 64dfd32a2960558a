/* An experiment's result as JSON, which docs/run-and-tune.md describes. */
#ifndef REPORT_TUNE_RESULT_JSON_H
#define REPORT_TUNE_RESULT_JSON_H

#include <stdio.h>

#include "report/tune/experiment.h"

void experiment_write_json(FILE *out, const struct experiment *experiment);

#endif
