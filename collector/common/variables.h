/* The HEAPJAM_ variables and their values, as the library and the command both know them.
 * docs/settings.md describes them. */
#ifndef COLLECTOR_COMMON_VARIABLES_H
#define COLLECTOR_COMMON_VARIABLES_H

#include <stddef.h>

#include "collector/common/basics.h"
#include "collector/common/text.h"

#define VARIABLE_PREFIX "HEAPJAM_"
#define VARIABLE_TOP VARIABLE_PREFIX "TOP"
#define VARIABLE_LOG VARIABLE_PREFIX "LOG"
#define VARIABLE_FORMAT VARIABLE_PREFIX "FORMAT"
#define VARIABLE_SORT VARIABLE_PREFIX "SORT"
#define VARIABLE_DEPTH VARIABLE_PREFIX "DEPTH"
#define VARIABLE_UNWIND VARIABLE_PREFIX "UNWIND"
#define VARIABLE_CAPTURE VARIABLE_PREFIX "CAPTURE"
#define VARIABLE_QUIET VARIABLE_PREFIX "QUIET"
#define VARIABLE_SIGNALS VARIABLE_PREFIX "SIGNALS"
#define VARIABLE_SAMPLES VARIABLE_PREFIX "SAMPLES"
#define VARIABLE_EXACT VARIABLE_PREFIX "EXACT"
#define VARIABLE_ARGUMENTS VARIABLE_PREFIX "ARGUMENTS"
#define VARIABLE_SECCOMP VARIABLE_PREFIX "SECCOMP"
#define VARIABLE_RUN VARIABLE_PREFIX "RUN"
#define VARIABLE_RUN_FOLDER VARIABLE_PREFIX "RUN_FOLDER"

#define DEFAULT_LOG "heapjam.%e.%p.log"

enum {
    TOP_MAX = 1000000,
    TOP_IN_SUMMARY = 3, /* the defaults */
    TOP_IN_LOG = 10,
    DEPTH_MAX = 256,
    DEPTH_DEFAULT = 64,
};

enum sort_key {
    SORT_COUNT,
    SORT_WAIT,
};

enum unwind_mode {
    UNWIND_AUTO,
    UNWIND_FRAME_POINTERS,
};

/* The words for those two enums, ended by NULL. */
extern HIDDEN const char *const sort_names[], *const unwind_names[];

/* Whether the value of a path's variable or option turns that file off. */
bool path_is_off(const char *path);

/* The formats of a report. A new one is a row here and its file in report/formats/. */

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
 * is the default, and is not listed. Folded stacks are known by their shape: see claim.c. */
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

/* The patterns that name logs and captures. docs/settings.md describes them. */

/* The letters that may follow a "%", and the same for errors. */
#define PATTERN_LETTERS "peh%"
#define PATTERN_FORMS "%p, %e, %h and %%"

struct pattern_values {
    unsigned pid;
    const char *program, *host; /* NULL counts as "" */
    const char *time, *number;  /* %t and %n, for a series of windows */
};

/* Whether one of the letters follows every "%". The other functions need a valid pattern. */
bool pattern_is_valid(const char *pattern, const char *letters);

bool pattern_has(const char *pattern, char letter);

/* The length of a path's ending, such as ".json" or ".pb.gz"; 0 if it has none. */
size_t pattern_ending_bytes(const char *path);

/* Adds the name to try at this attempt, counted from 0: "report.json", "report.4242.json",
 * "report.4242.1.json" and so on. The ending stays last, since it tells other tools the format. */
void pattern_expand(struct text *path, const char *pattern, const struct pattern_values *values,
                    unsigned attempt);

/* Whether a NAME=VALUE of the environment is one that a capture keeps. */
bool setting_concerns_allocator(const char *entry);

#endif
