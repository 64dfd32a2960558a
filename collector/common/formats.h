/* The formats of a report. A new one is a row here and its file in report/formats/. */
#ifndef COLLECTOR_COMMON_FORMATS_H
#define COLLECTOR_COMMON_FORMATS_H

#include <stddef.h>

#include "collector/common/attributes.h"

/* What shows that heapjam wrote a file, in this or any earlier version, and that no other program
 * has added to it. */
struct format_signature {
    const char *start;         /* NULL if the format has no signature */
    const char *mark;          /* somewhere near the start */
    const char *last_lines[8]; /* the ways in which the last line may start; none if it is binary */
};

/* In the header of every gzip file that heapjam writes, so pprof's signature is also that of
 * compressed JSON. */
#define GZIP_COMMENT "written by heapjam"

/* Each row is a name, a signature, and up to two endings of file names that select the format. Text
 * is the default, and is not listed. Folded stacks are known by their shape: see own_files.c. */
#define FORMATS_BESIDE_TEXT(ROW)                                                                   \
    ROW(json, ("{\n  \"format\": \"heapjam-report\"", "", {"}"}), ".json", ".json.gz")             \
    ROW(folded, (NULL, NULL, {NULL}), ".folded")                                                   \
    ROW(pprof, ("\x1f\x8b\x08\x10", GZIP_COMMENT, {NULL}), ".pprof", ".pb.gz")                     \
    ROW(html, ("<!DOCTYPE html>", "\n<title>heapjam: ", {"</html>"}), ".html")                     \
    ROW(prometheus, ("# HELP heapjam_", "", {"heapjam_"}), ".prom")

/* "text, json, ...", for help and errors. */
#define FORMAT_NAMES "text" FORMATS_BESIDE_TEXT(FORMAT_NAME_IN_LIST)
#define FORMAT_NAME_IN_LIST(name, ...) ", " #name

/* A format's index is 0 for text, and then counts the rows. */
enum {
    FORMAT_TEXT = 0
};

const char *format_name(int format);

/* NULL past the last format. */
const struct format_signature *format_signature(int format);

/* Of the report without names that the library writes when it can't run the heapjam program. Its
 * mark is in its first line. */
extern HIDDEN const struct format_signature plain_report_signature;

/* In any letter case. Returns the index, or -1. */
int format_index(const char *name);

/* The format that a path's ending selects, in any letter case. Unless it is NULL, `ending_bytes`
 * gets the length of that ending, or 0. */
int format_of_path(const char *path, size_t *ending_bytes);

#endif
