/* Names and other untrusted text, made safe and short enough for a terminal. Every function takes
 * valid UTF-8, or NULL for "", and the strings that they return are interned. */
#ifndef REPORT_DISPLAY_NAMES_H
#define REPORT_DISPLAY_NAMES_H

#include "report/model/report.h"

/* The frames that flame graphs and profiles get in place of those that are missing. */
#define FRAME_NO_STACK "[no stack]"
#define FRAME_TRUNCATED "[truncated]"

/* With control and text direction characters escaped, as in \x1b: one line that can't affect a
 * terminal. */
const char *words_escaped(const char *text);

/* Escaped, and cut to at most `columns` terminal columns. */
const char *words_shortened(const char *text, unsigned columns);

/* The same for a function's short_name(). */
const char *words_short_name(const char *function, unsigned columns);

/* "free", or "madvise from free" for a system call. Pass these two through words_escaped() before
 * printing. */
const char *words_operation(const struct stack *stack);

/* "free in event_destroy (events.c:88)" */
const char *words_call_site(const struct stack *stack);

/* Escaped, and without a suffix such as a commit's hash. */
const char *words_version(const struct allocator *allocator);

/* One NAME=VALUE a line, as escaped words that a shell takes before a command. */
const char *words_variables(const char *lines);

/* Quotes the text if a shell needs that. It does not escape it. */
void append_shell_word(GString *words, const char *text);

unsigned words_columns(const char *safe_text);

#endif
