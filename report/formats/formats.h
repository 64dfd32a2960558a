/* Writes a report in each format, and reads JSON back. Write errors are left in the stream, for the
 * caller to check. */
#ifndef REPORT_FORMATS_FORMATS_H
#define REPORT_FORMATS_FORMATS_H

#include <jansson.h>
#include <stdio.h>

#include "report/display/display.h"

/* document.c: What a report shows to people: its sentences, figures and tables, which text.c and
 * html/ only lay out. The strings are interned, and are not escaped unless that is said. */

enum medium {
    MEDIUM_TEXT,
    MEDIUM_HTML,
    MEDIA,
};

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

enum {
    TABLE_COLUMNS = 3
};

/* A table has a name, a count and a time in each row, and these columns after them. */
struct column {
    const char *title[MEDIA]; /* NULL where it is left out */
    int width;                /* in text, as printf() takes it */
};

struct row {
    const char *name;
    const struct frame *frame; /* in place of a name */
    struct waits waits;
    const char *cells[TABLE_COLUMNS];
    enum style styles[TABLE_COLUMNS];
    const char *allocator, *program; /* its label and its name, if they are to be shown */
    guint stack;                     /* with a frame, the rank of a stack that has it */
    const char *detail;              /* for after the name, in HTML */
    const char *warning;             /* for the end of the line, in text */
};

enum table_id {
    TABLE_ALLOCATORS,
    TABLE_SIZES,
    TABLE_LOCKS,
    TABLE_THREADS,
    TABLE_TIMELINE, /* HTML has a chart instead */
    TABLE_CALLS,
    TABLES,
};

struct table {
    const char *id, *title[MEDIA], *name_column[MEDIA];
    struct column columns[TABLE_COLUMNS];
    enum stack_kind kind; /* of the events that it counts */
    bool may_be_cut;      /* to its first rows, in text */
    GArray *rows;         /* struct row. With none, it is not shown */
};

struct figure {
    const char *name;
    struct words value;
};

enum {
    COSTS = 3
};

extern const char *const cost_names[COSTS];

struct document {
    const struct report *report;
    const char *title, *headline, *verdict;
    const char *costs[COSTS];  /* a phrase on each */
    const char *kernel_absent; /* why the report has none of them, or not all; or NULL */
    const char *release_stack; /* NULL if that was off */
    const char *handoff;       /* on the waiting that no holder caused; NULL without holders */
    GPtrArray *caveats;
    GArray *wait_figures, *kernel_figures; /* struct figure */
    struct table tables[TABLES];
    enum stack_kind leading; /* see report_leading_kind() */
};

/* What to try when no finding says. Otherwise NULL. */
const char *document_fallback_advice(const struct report *report);

struct document document_of(const struct report *report);
void document_clear(struct document *document);

/* The report_call_sites(), as a table. The caller unrefs its rows. */
struct table document_call_sites(const struct report *report, enum stack_kind kind);

/* The pattern, with the stack's figures for {count}, {count%}, {time}, {time%} and {max}.
 * A longest call that is not known is left out. */
const char *document_stack_figures(const struct report *report, const struct stack *stack,
                                   const char *pattern);

/* Escaped sentences on a holder, or NULL where there is nothing to say. */
const char *document_holder_locks(const struct stack *holder);
const char *document_holder_in_kernel(const struct stack *holder);

/* The rank, from 1, of the stack with the most time, if that is not among the first `shown` by
 * count. Otherwise 0. */
guint document_hidden_worst(const struct report *report, enum stack_kind kind, guint shown);

/* " in server", and a note if the evidence is of one of its several processes. "" if the report
 * has only one process. */
const char *document_finding_source(const struct report *report, const struct finding *finding);

/* "8 threads, 12.4 s" and "pid 4242 on db1". */
const char *document_process_size(const struct process *process);
const char *document_process_place(const struct process *process);

/* "3 waits, 1.2 s of waiting, allocator 12% of the CPU time", for a process among several. What
 * was not measured says so. NULL in an older report. */
struct part;
const char *document_process_cost(const struct part *process);

/* text_page.c: Builds text in memory, for both the full text report and the one-screen summary. */

struct text_options {
    unsigned top; /* stacks to show; 0 for the default */
    bool colour;
    unsigned columns; /* the width to shorten names to; 0 if there is no limit */

    /* For the summary's last line: the file that has the rest, or NULL, and whether it is text. */
    const char *log_name;
    bool log_is_text;
};

/* With the colour and the width that the stream has. */
struct text_options text_options_for(FILE *stream, unsigned top);

enum {
    LABEL_COLUMNS = 12,
    MAJOR_SHARE_DIVISOR = 10,
};

/* Whether it has a large share of its list's events, or of their time. */
static inline bool stack_is_major(const struct report *report, const struct stack *stack)
{
    struct waits all = report_events(report, stack->kind);

    return stack->count > all.count / MAJOR_SHARE_DIVISOR ||
           stack->wait_ns > all.wait_ns / MAJOR_SHARE_DIVISOR;
}

struct page {
    GString *text;
    bool colour;
    unsigned columns; /* that paragraphs are wrapped to */
    bool shorten;     /* whether names are shortened to fit those columns */
    bool short_names; /* whether functions go by their short_name() */
};

struct page page_new(const struct text_options *options);

/* Writes the page and frees it. */
void page_finish(struct page *page, FILE *out);

unsigned page_lines(const struct page *page);

/* Adds text that needs no escaping. */
void page_print(struct page *page, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Ends the line without its trailing spaces, or adds an empty one. */
void page_end_line(struct page *page);

/* An empty line, and the text in bold. */
void page_heading(struct page *page, const char *text);

/* Adds any text: escaped, wrapped, and cut after `lines_max` lines. */
void page_paragraph(struct page *page, enum style style, const char *text, unsigned lines_max);

/* An indented label, and beside it any text: escaped and wrapped. */
void page_labelled(struct page *page, const char *label, const char *text);

/* The title, the verdict and the three costs. */
void page_verdict(struct page *page, const struct document *document);

/* Its frames are folded into no more than `lines_max` lines, unless that is 0. `is_longest` marks a
 * waiter that is shown for its time, and not for its rank. */
void page_stack(struct page *page, const struct report *report, enum stack_kind kind, guint rank,
                unsigned lines_max, bool is_longest);

/* The first `rows` of the call sites under a heading, if they say more than the stacks. */
void page_call_sites(struct page *page, const struct report *report, enum stack_kind kind,
                     unsigned rows);

/* Only the frames of page_stack(). */
void text_write_frames(FILE *out, const struct stack *stack, unsigned lines_max,
                       const struct text_options *options);

/* " in server" if the report has several programs, and else "". */
const char *text_of_program(const struct report *report, const char *program);

/* "few-arenas [glibc] in server: " and the text, as an interned string. */
const char *text_of_finding(const struct report *report, const struct finding *finding,
                            const char *text);

/* What each format's file defines, under the name NAME_writer. */

struct format_writer {
    /* Leaves write errors in the stream. Only text uses the options. */
    void (*write)(FILE *out, const struct report *report, const struct text_options *options);
    bool binary;
    bool cumulative;    /* it has counters, which a series of reports must not start afresh */
    bool hides_caveats; /* its viewers may not show report_caveats() */
};

extern const struct format_writer text_writer;

/* format.c: The output formats. A new one is a file here that defines NAME_writer, and a row in
 * collector/common/variables.h. */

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

/* text_summary.c: The one-screen summary that is printed when a traced program ends. */

/* One screen, for stderr: the verdict, what to try, and the top stacks. Two or three lines if no
 * cost matters. */
void text_write_summary(FILE *out, const struct report *report, const struct text_options *options);

/* gzip.c: Compresses what a format writes. */

/* A stream whose bytes go to `out` as a gzip file, which has heapjam's mark in its header. Closing
 * it ends that file, and leaves `out` open with any write errors in it. */
FILE *gzip_open(FILE *out);

/* json_write.c: The report as JSON, which docs/json-report.md describes. */

#define JSON_REPORT_FORMAT "heapjam-report"

enum {
    JSON_REPORT_VERSION = 1
};

void json_report_write(FILE *out, const struct report *report);

/* For other JSON output: values in a report's form, and a writer that escapes as a report does. */
json_t *json_of_frame(const struct frame *frame);
json_t *json_of_cpu_shares(const struct report *report);
json_t *json_of_strings(const GPtrArray *strings);
void json_write(FILE *out, const json_t *value);

/* json_read.c: Reads a JSON report back. */

/* Reads untrusted text. Returns a ranked report, or NULL and an error that starts with `name`. */
struct report *json_report_read(const char *text, size_t size, const char *name, GError **error);

#endif
