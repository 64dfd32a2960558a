/* Writing a report where the user asked for it. Errors name the file, the cause and the cure. */
#ifndef REPORT_COMMANDS_OUTPUT_H
#define REPORT_COMMANDS_OUTPUT_H

#include "report/formats/format.h"

/* Writes to an open stream and flushes it. A terminal gets no binary format. `name` is for
 * messages, and its ending may ask for gzip. `top` is as for format_write(). */
bool output_to_stream(FILE *out, const char *name, const struct format *format,
                      const struct report *report, unsigned top, GError **error);

/* Replaces a regular file only with a complete one, and never replaces a capture. A symbolic link
 * is followed, and a device or a pipe is written to as it is. */
bool output_to_path(const char *path, const struct format *format, const struct report *report,
                    unsigned top, GError **error);

/* What the -o options and --format ask for. */
struct outputs {
    const GPtrArray *paths; /* a NULL among them is standard output */
    const char *format;     /* a valid name, or NULL */
    unsigned top;
};

/* --format decides for a single output. Of several, it decides only for those whose endings name
 * no format. */
const struct format *outputs_format(const struct outputs *outputs, const char *path);

/* Writes every output that it can, and a file with two names only once. Returns false, after
 * printing why, if any failed. Unless `written` is NULL, the others' paths are added to it. */
bool outputs_write(const struct outputs *outputs, const struct report *report, GPtrArray *written);

/* Sets the error for a file from errno, and returns false. */
bool output_failed(const char *name, GError **error);

/* Fails if anything written to the stream so far was lost. */
bool output_flush(FILE *out, const char *name, GError **error);

/* Whether both paths lead to one existing file. */
bool is_same_file(const char *one, const char *other);

#endif
