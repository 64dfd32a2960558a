#include "report/display/outline.h"

#include "report/display/figures.h"
#include "report/display/frames.h"

static const char *mark_of(const struct frame *frame)
{
    if (frame->tail_call)
        return frame->inlined ? "(inlined, tail call)" : "(tail call)";
    return frame->inlined ? "(inlined)" : "";
}

static void add_line(GArray *lines, const struct frame *frame, const char *note)
{
    struct outline_line line = {frame, note};
    g_array_append_val(lines, line);
}

static void add_to_last_note(GArray *lines, const char *text)
{
    if (!lines->len)
        return;
    const char **note = &g_array_index(lines, struct outline_line, lines->len - 1).note;
    *note = intern_printf("%s%s%s", *note, **note ? " " : "", text);
}

GArray *outline_whole(const struct stack *stack)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct outline_line));

    for (guint i = 0; i < stack->frames->len; i++)
        add_line(lines, stack->frames->pdata[i], mark_of(stack->frames->pdata[i]));
    if (stack->truncated)
        add_to_last_note(lines, "... truncated");
    return lines;
}

/* The frame to stand for all those inside `own`. Under a script, the outer ones are only its
 * interpreter, so that is the innermost of an extension or the runtime. Otherwise it is the
 * library function that the program called. */
static const struct frame *frame_for_callees(const struct stack *stack, guint own)
{
    for (guint i = 0; i < own; i++)
        if (frame_kind(stack->frames->pdata[i]) == FRAME_NATIVE)
            return stack->frames->pdata[i];
    return stack->frames->pdata[own - 1];
}

GArray *outline_folded(const struct stack *stack, unsigned lines_max)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct outline_line));
    guint at, last, more = 0;
    const struct frame *frame = stack_first_program_frame(stack, &at);
    if (!frame)
        return lines;

    const char *noun = frame_kind(frame) == FRAME_GENERATED ? "native frame" : "library frame";
    if (at && lines_max > 1)
        add_line(lines, frame_for_callees(stack, at),
                 intern_printf("(%s)", words_count_of(at, noun).text));
    add_line(lines, frame, mark_of(frame));
    for (last = at; (frame = stack_next_program_frame(stack, &at)); last = at) {
        if (lines->len >= lines_max) {
            more++;
            continue;
        }
        if (at > last + 1)
            add_to_last_note(lines,
                             intern_printf("via %s", words_count_of(at - last - 1, noun).text));
        add_line(lines, frame, mark_of(frame));
    }
    if (more)
        add_to_last_note(lines, intern_printf("... %s", words_count_of(more, "more frame").text));
    else if (stack->truncated)
        add_to_last_note(lines, "... truncated");
    return lines;
}
