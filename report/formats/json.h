/* The report as JSON, which docs/json-report.md describes. */
#ifndef REPORT_FORMATS_JSON_H
#define REPORT_FORMATS_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "report/report.h"

enum {
    JSON_REPORT_VERSION = 1
};

/* Write errors are left in the stream, for the caller to check. */
void json_report_write(FILE *out, const struct report *report);

/* For other JSON output: frames as a report has them, and a value written as safely as a report. */
json_t *json_of_frames(const GPtrArray *frames);
void json_write(FILE *out, const json_t *value);

/* Whether these first bytes of a file could be those of a JSON report. */
bool json_report_may_start(const char *text, size_t size);

/* Reads untrusted text. Returns a ranked report, or NULL and an error that starts with `name`. */
struct report *json_report_read(const char *text, size_t size, const char *name, GError **error);

#endif
