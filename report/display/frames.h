/* Which of a stack's frames are the program's own. Every view and finding goes by this. */
#ifndef REPORT_DISPLAY_FRAMES_H
#define REPORT_DISPLAY_FRAMES_H

#include "report/model/report.h"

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

#endif
