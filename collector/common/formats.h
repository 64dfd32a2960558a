/* The formats of a report. A new one is a row here and its file in report/formats/. */
#ifndef COLLECTOR_COMMON_FORMATS_H
#define COLLECTOR_COMMON_FORMATS_H

#include <stddef.h>

/* Each row is a name, and up to two endings of file names that select the format. Text is the
 * default, and is not listed. */
#define FORMATS_BESIDE_TEXT(ROW)                                                                   \
    ROW(json, ".json")                                                                             \
    ROW(folded, ".folded")                                                                         \
    ROW(pprof, ".pprof", ".pb.gz")                                                                 \
    ROW(html, ".html")

/* "text, json, ...", for help and errors. */
#define FORMAT_NAMES "text" FORMATS_BESIDE_TEXT(FORMAT_NAME_IN_LIST)
#define FORMAT_NAME_IN_LIST(name, ...) ", " #name

/* A format's index is 0 for text, and then counts the rows. */
enum {
    FORMAT_TEXT = 0
};

const char *format_name(int format);

/* In any letter case. Returns the index, or -1. */
int format_index(const char *name);

/* The format that a path's ending selects, in any letter case. Unless it is NULL, `ending_bytes`
 * gets the length of that ending, or 0. */
int format_of_path(const char *path, size_t *ending_bytes);

#endif
