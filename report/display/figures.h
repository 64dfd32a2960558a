/* Formats numbers for people to read. */
#ifndef REPORT_DISPLAY_FIGURES_H
#define REPORT_DISPLAY_FIGURES_H

#include "report/model/report.h"

/* Returned by value, so that printf("%s", words_count(n).text) needs no buffer. The text lasts to
 * the end of the full expression. */
struct words {
    char text[64];
};

struct words words_count(uint64_t count);                      /* 293,207 */
struct words words_count_of(uint64_t count, const char *noun); /* 1 wait; 2,000 waits */
struct words words_duration(uint64_t ns);                      /* 850 ns; 41 ms; 3.2 s */
struct words words_bytes(uint64_t bytes);                      /* 64 B; 1.5 KiB */
struct words words_size_range(const struct size_range *);      /* 1-2 KiB; unknown size */
struct words words_percent(uint64_t part, uint64_t whole);     /* 74%; <1% */
struct words words_threads(double threads);                    /* 0.33; 12.5; <0.001 */
struct words words_rate(double rate);                          /* 0.25; 12.5; 23,645 */

/* The span of sizes of a stack's waits; empty if none is known. */
struct words words_stack_sizes(const struct stack *stack);

#endif
