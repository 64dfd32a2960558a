/* Builds text in memory, for both the full text report and the one-screen summary. */
#ifndef REPORT_FORMATS_TEXT_PAGE_H
#define REPORT_FORMATS_TEXT_PAGE_H

#include <stdio.h>

#include "report/model/report.h"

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

#endif
