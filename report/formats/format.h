/* The table of output formats. A new format is a file and a row in format.c. */
#ifndef REPORT_FORMATS_FORMAT_H
#define REPORT_FORMATS_FORMAT_H

#include <stdio.h>

#include "report/formats/writer.h"

/* For help and errors. */
#define FORMAT_NAMES "text, json, folded, pprof or html"

struct format {
    const char *name;
    const char *endings[3]; /* of file names; ended by NULL */
    const struct format_writer *writer;
};

/* In any letter case. NULL if there is none. */
const struct format *format_named(const char *name);

/* By the path's ending. Text for any other, and for NULL. */
const struct format *format_for_path(const char *path);

bool format_is_text(const struct format *format);

/* Leaves write errors in the stream. Only text uses `top` (see struct text_options) and adapts to a
 * terminal. */
void format_write(const struct format *format, FILE *out, const struct report *report,
                  unsigned top);

#endif
