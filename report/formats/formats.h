/* Writes a report in each format, and reads JSON back. Write errors are left in the stream, for the
 * caller to check. */
#ifndef REPORT_FORMATS_FORMATS_H
#define REPORT_FORMATS_FORMATS_H

#include <jansson.h>
#include <stdio.h>

#include "report/model/model.h"

/* text_page.c: Builds text in memory, for both the full text report and the one-screen summary. */

struct text_options {
    unsigned top; /* stacks to show; 0 for the default */
    bool colour;
    unsigned columns; /* the width to shorten names to; 0 if there is no limit */

    /* For the summary's last line: the file that has the rest, or NULL, and whether it is text. */
    const char *log_name;
    bool log_is_text;
};

struct page {
    GString *text;
    bool colour;
    unsigned columns; /* that paragraphs are wrapped to */
    bool shorten;     /* whether names are shortened to fit those columns */
    bool short_names; /* whether functions go by their short_name() */
};

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

struct page page_new(const struct text_options *options);

/* Writes the page and frees it. */
void page_finish(struct page *page, FILE *out);

unsigned page_lines(const struct page *page);

/* Adds text that needs no escaping. */
void page_print(struct page *page, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Ends the line without its trailing spaces, or adds an empty one. */
void page_end_line(struct page *page);

/* Adds any text: escaped, wrapped, and cut after `lines_max` lines. */
void page_paragraph(struct page *page, enum style style, const char *text, unsigned lines_max);

/* The title, the headline, that of the system calls if they matter, and the verdict. */
void page_verdict(struct page *page, const struct report *report);

/* Its frames are folded into no more than `lines_max` lines, unless that is 0. */
void page_stack(struct page *page, const struct report *report, enum role role, guint rank,
                unsigned lines_max);

/* The first `rows` of report_call_sites(), under a heading. */
void page_call_sites(struct page *page, const struct report *report, enum role role,
                     const GArray *sites, unsigned rows);

/* Only the frames of page_stack(). */
void text_write_frames(FILE *out, const struct stack *stack, unsigned lines_max,
                       const struct text_options *options);

/* Sentences, as interned strings. The first four are NULL where there is nothing to say. */
const char *text_of_worst_if_not_shown(const struct report *report, unsigned shown);
const char *text_of_release_stack(const struct report *report);
const char *text_of_unmeasured_calls(const struct report *report);
const char *text_of_holder_locks(const struct stack *holder);
const char *text_of_holder_in_kernel(const struct stack *holder);
const char *text_of_finding(const struct report *report, guint index);

/* What each format's file defines, under the name NAME_writer. */

struct format_writer {
    /* Leaves write errors in the stream. Only text uses the options. */
    void (*write)(FILE *out, const struct report *report, const struct text_options *options);
    bool binary;
    bool cumulative;    /* it has counters, which a series of reports must not start afresh */
    bool hides_caveats; /* its viewers may not show report_caveats() */
};

/* format.c: The output formats. A new one is a file here that defines NAME_writer, and a row in
 * collector/common/formats.h. */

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

/* text.c: The report as text. Write errors are left in the stream, for the caller to check. */

/* Everything: the verdict, findings, stacks, holders, system calls and tables. */
void text_write(FILE *out, const struct report *report, const struct text_options *options);

/* Sentences on the waiting that no holder caused. NULL if the report has no holders. */
const char *text_of_handoff(const struct report *report);

/* text_summary.c: The one-screen summary that is printed when a traced program ends. */

/* One screen, for stderr: the verdict and the top stacks. One line if there were no waits,
 * and the system calls don't matter. */
void text_write_summary(FILE *out, const struct report *report, const struct text_options *options);

/* gzip.c: Compresses what a format writes. */

/* A stream whose bytes go to `out` as a gzip file, which has heapjam's mark in its header. Closing
 * it ends that file, and leaves `out` open with any write errors in it. */
FILE *gzip_open(FILE *out);

/* json_write.c: The report as JSON, which docs/json-report.md describes. */

/* Write errors are left in the stream, for the caller to check. */
void json_report_write(FILE *out, const struct report *report);

/* For other JSON output: frames in a report's form, and a writer that escapes as a report does. */
json_t *json_of_frames(const GPtrArray *frames);
void json_write(FILE *out, const json_t *value);

/* json_read.c: Reads a JSON report back. */

/* Reads untrusted text. Returns a ranked report, or NULL and an error that starts with `name`. */
struct report *json_report_read(const char *text, size_t size, const char *name, GError **error);

#endif
