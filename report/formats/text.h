/* The report as text. Write errors are left in the stream, for the caller to check. */
#ifndef REPORT_FORMATS_TEXT_H
#define REPORT_FORMATS_TEXT_H

#include <stdio.h>

#include "report/report.h"

enum {
    TEXT_SUMMARY_TOP = 3,
    TEXT_LOG_TOP = 10,
};

struct text_options {
    unsigned top; /* stacks to show; 0 for the default */
    bool colour;
    unsigned columns; /* to shorten names to; 0 keeps them whole in the log */

    /* For the summary's last line: the file that has the rest, or NULL, and whether it is text. */
    const char *log_name;
    bool log_is_text;
};

/* One screen, for stderr: the verdict and the top stacks. One line if there were no waits. */
void text_write_summary(FILE *out, const struct report *report, const struct text_options *options);

/* Everything: the verdict, findings, stacks, holders and tables. */
void text_write(FILE *out, const struct report *report, const struct text_options *options);

/* A stack's frames, on no more than `lines_max` lines unless that is 0. */
void text_write_frames(FILE *out, const struct stack *stack, unsigned lines_max,
                       const struct text_options *options);

#endif
