/* The lines that stand for a stack's frames in text. */
#ifndef REPORT_DISPLAY_OUTLINE_H
#define REPORT_DISPLAY_OUTLINE_H

#include "report/model/report.h"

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

#endif
