/* Figures and names as people read them. */
#ifndef REPORT_WORDS_H
#define REPORT_WORDS_H

#include <stdio.h>

#include "report/report.h"

/* Returned by value, so that printf("%s", words_count(n).text) needs no buffer. The text lasts to
 * the end of the full expression. */
struct words {
    char text[64];
};

struct words words_count(uint64_t count);                     /* 293,207 */
struct words words_counted(uint64_t count, const char *noun); /* 1 wait; 2,000 waits */
struct words words_duration(uint64_t ns);                     /* 850 ns; 41 ms; 3.2 s */
struct words words_bytes(uint64_t bytes);                     /* 64 B; 1.5 KiB */
struct words words_size_range(const struct size_range *);     /* 1-2 KiB; unknown size */
struct words words_percent(uint64_t part, uint64_t whole);    /* 74%; <1% */
struct words words_threads(double threads);                   /* 0.33; 12.5; <0.001 */

/* The span of sizes of a stack's waits; empty if none is known. */
struct words words_stack_sizes(const struct stack *stack);

/* The rest return shared strings, and take valid UTF-8 or NULL, which gives "". */

/* With control and direction characters written out, as in \x1b, so that it is one inert line. */
const char *words_safe(const char *text);

/* Safe, and cut to at most `columns` terminal cells. */
const char *words_fit(const char *text, unsigned columns);

/* The same for a function's name, which first loses its parameters and template arguments. */
const char *words_short_name(const char *function, unsigned columns);

/* "free in event_destroy (events.c:88)". This one is not safe yet. */
const char *words_call(const struct stack *stack);

unsigned words_columns(const char *safe_text);

/* Whether the stream is a terminal that may have colour: not with NO_COLOR, or TERM=dumb. */
bool stream_has_colour(FILE *stream);

/* The width of the terminal behind a stream, or 0 if it is not one. */
unsigned stream_columns(FILE *stream);

#endif
