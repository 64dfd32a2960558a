/* Reads a JSON report back. */
#ifndef REPORT_FORMATS_JSON_READ_H
#define REPORT_FORMATS_JSON_READ_H

#include "report/model/report.h"

/* Reads untrusted text. Returns a ranked report, or NULL and an error that starts with `name`. */
struct report *json_report_read(const char *text, size_t size, const char *name, GError **error);

#endif
