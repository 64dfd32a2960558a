/* The report as JSON, which docs/json-report.md describes. */
#ifndef REPORT_FORMATS_JSON_WRITE_H
#define REPORT_FORMATS_JSON_WRITE_H

#include <jansson.h>
#include <stdio.h>

#include "report/model/report.h"

/* Write errors are left in the stream, for the caller to check. */
void json_report_write(FILE *out, const struct report *report);

/* For other JSON output: frames in a report's form, and a writer that escapes as a report does. */
json_t *json_of_frames(const GPtrArray *frames);
void json_write(FILE *out, const json_t *value);

#endif
