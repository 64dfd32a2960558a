/* Loads a capture or a JSON report, telling them apart by their content. */
#ifndef REPORT_LOAD_LOAD_H
#define REPORT_LOAD_LOAD_H

#include "report/model/report.h"
#include "report/symbols/symbolizer.h"

/* Both return a ranked report, or NULL and an error that starts with the file's name. The capture
 * of a running process gives a snapshot, with the ending PROCESS_RUNNING. */
struct report *report_load(const char *path, struct symbolizer *symbolizer, GError **error);

/* Reads a file or a pipe to its end, and leaves it open. `name` is for messages. */
struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error);

/* For a file that is read again and again: it starts at the front, and works out no findings, whose
 * sentences would be interned for good. */
struct report *report_reload_fd(int fd, const char *name, struct symbolizer *symbolizer,
                                GError **error);

/* Whether the file is locked, as a capture is for as long as its process lives. */
bool capture_is_live(int fd);

#endif
