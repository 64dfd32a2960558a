/* Figures, names and stacks as people read them. */
#ifndef REPORT_DISPLAY_DISPLAY_H
#define REPORT_DISPLAY_DISPLAY_H

#include <glib.h>
#include <stdio.h>

#include "report/model/model.h"

/* figures.c: Formats numbers for people to read. */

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

/* For words_duration() and the page's script. The last has no name. */
extern const struct time_unit {
    const char *name;
    double ns, limit, decimals_below;
} time_units[];

/* The span of sizes of a stack's waits; empty if none is known. */
struct words words_stack_sizes(const struct stack *stack);

/* short_name.c: A function's name with only what identifies it to a reader. */

/* Without its return type, template arguments, parameters, tags and hash: "shop::Cache::put".
 * Rust's <Type as Trait>::f becomes Type::f, or Trait::f if the type has no path. A name whose
 * brackets don't match stays whole. Takes valid UTF-8, and returns an interned string that is not
 * escaped. */
const char *short_name(const char *function);

/* frames.c: Which of a stack's frames are the program's own. Every view and finding goes
 * by this. */

/* In the order of how much they tell the program's author. */
enum frame_kind {
    FRAME_LIBRARY,   /* a standard library, a wrapper such as xmalloc, or a thread's start-up */
    FRAME_NATIVE,    /* any other compiled code, and code that has no name */
    FRAME_GENERATED, /* a function in Java, JavaScript or Python */
};

/* The frame must be interned. */
enum frame_kind frame_kind(const struct frame *frame);

/* The program's own frames are those of the highest kind in their stack, so an interpreter's count
 * only where the script has none. These give the innermost, and the next one outside `*index`; or
 * NULL. `index` gets the frame's position, and may be NULL for the first. */
const struct frame *stack_first_program_frame(const struct stack *stack, guint *index);
const struct frame *stack_next_program_frame(const struct stack *stack, guint *index);

/* names.c: Names and other untrusted text, made safe and short enough for a terminal. Every
 * function takes valid UTF-8, or NULL for "", and the strings that they return are interned. */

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

/* "a, b and 3 more". It does not escape them. */
const char *words_list(const GPtrArray *names, guint most);

/* Quotes the text if a shell needs that. It does not escape it. */
void append_shell_word(GString *words, const char *text);

unsigned words_columns(const char *safe_text);

/* How many bytes of a text go on its first line, if that is wrapped at a space. */
int words_first_line(const char *safe_text, unsigned columns);

/* The lines that stand for a stack's frames in text. */

struct outline_line {
    const struct frame *frame;
    const char *note; /* "(inlined) ... 3 more frames", or "" */
};

/* Each returns an array of struct outline_line, innermost first, which the caller unrefs. */

/* A line for every frame. */
GArray *outline_whole(const struct stack *stack);

/* The program's own frames, after one line for all the frames that they called. There are at most
 * `lines_max` lines, and the program's first frame is always among them. */
GArray *outline_folded(const struct stack *stack, unsigned lines_max);

/* terminal.c: What a terminal can show, and messages on stderr. */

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
