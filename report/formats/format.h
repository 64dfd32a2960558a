/* The output formats. A new one is a file here that defines NAME_writer, and a row in
 * collector/common/formats.h. */
#ifndef REPORT_FORMATS_FORMAT_H
#define REPORT_FORMATS_FORMAT_H

#include <stdio.h>

#include "report/formats/writer.h"

struct format {
    const char *name;
    const struct format_writer *writer;
};

/* "text, json, ... or html", for help and errors. An interned string. */
const char *format_names(void);

/* In any letter case. NULL if there is none. */
const struct format *format_named(const char *name);

/* By the path's ending. Text for any other, and for NULL. */
const struct format *format_for_path(const char *path);

bool format_is_text(const struct format *format);

/* Whether what the format writes is to be gzipped in a file of this name. */
bool format_needs_gzip(const struct format *format, const char *path);

/* Leaves write errors in the stream. Only text uses `top` (see struct text_options) and adapts to a
 * terminal. */
void format_write(const struct format *format, FILE *out, const struct report *report,
                  unsigned top);

#endif
