/* The report as JSON, which docs/json-report.md describes. */
#ifndef REPORT_FORMATS_JSON_H
#define REPORT_FORMATS_JSON_H

#include <stdio.h>

#include "report/report.h"

enum {
    JSON_REPORT_VERSION = 1
};

/* Write errors are left in the stream, for the caller to check. */
void json_report_write(FILE *out, const struct report *report);

/* Reads untrusted text. Returns a ranked report, or NULL and an error that starts with `name`. */
struct report *json_report_read(const char *text, size_t size, const char *name, GError **error);

#endif
