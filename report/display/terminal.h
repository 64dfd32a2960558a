/* What a terminal can show, and messages on stderr. */
#ifndef REPORT_DISPLAY_TERMINAL_H
#define REPORT_DISPLAY_TERMINAL_H

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
};

/* Whether the stream is a terminal that may have colour: not with NO_COLOR, or TERM=dumb. */
bool stream_has_colour(FILE *stream);

/* The width of the terminal behind a stream, or 0 if it is not one. */
unsigned stream_columns(FILE *stream);

/* Prints "heapjam: MESSAGE" as one line on stderr, with control characters escaped. */
void print_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
void vprint_notice(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);

/* Prints the error and frees it. Returns STATUS_FAILED. */
int print_failure(GError *error);

#endif
