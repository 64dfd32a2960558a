/* Folded stacks, as flamegraph.pl and speedscope read them: "main;work;free 12". */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/analysis.h"
#include "report/formats/formats.h"

struct line {
    const char *frames;
    uint64_t weight;
};

/* Stacks that differ only in their line numbers fold into one line. */
struct folding {
    GArray *lines;     /* in the order of the ranking */
    GHashTable *index; /* owns their text */
};

/* The format has no escapes, so each of the characters in `reserved` becomes `substitute`. */
static void append_name(GString *frames, const char *name, const char *reserved, char substitute)
{
    size_t start = frames->len;
    g_string_append(frames, words_escaped(name));
    g_strdelimit(frames->str + start, reserved, substitute);
}

static char *fold(const struct report *report, const struct stack *stack)
{
    GString *frames = g_string_new(stack_lists[stack->kind].folded_root);
    if (report_shown_program(report, stack->program)) {
        append_name(frames, stack->program, ";", ':');
        g_string_append_c(frames, ';');
    }
    if (stack->truncated)
        g_string_append(frames, FRAME_TRUNCATED ";");
    for (unsigned i = stack->frames->len; i-- > 0;) {
        const struct frame *frame = stack->frames->pdata[i];
        append_name(frames, frame->label, ";", ':');
        g_string_append_c(frames, ';');
    }
    /* flamegraph.pl would take a number at the end of the last frame for a second weight. */
    append_name(frames, stack->operation, "; ", '_');
    if (stack->call)
        append_name(g_string_append_c(frames, ';'), stack->call, "; ", '_');
    return g_string_free(frames, FALSE);
}

/* Takes ownership of `frames`. */
static void add_line(struct folding *folding, char *frames, uint64_t weight)
{
    struct line *line = array_item_with_key(folding->lines, folding->index,
                                            g_bytes_new_take(frames, strlen(frames)));

    line->frames = line->frames ? line->frames : frames;
    saturated_add(&line->weight, weight);
}

/* The format has no comments, so each caveat becomes a stack of weight 0, which changes no
 * total. */
static void add_caveats(struct folding *folding, const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);
    ptr_array_for_each(const char, caveat, caveats) {
        GString *frame = g_string_new("[heapjam: ");
        append_name(frame, caveat, ";", ',');
        g_string_append_c(frame, ']');
        add_line(folding, g_string_free(frame, FALSE), 0);
    }
}

static void add_stacks(struct folding *folding, const struct report *report, enum stack_kind kind)
{
    struct waits stackless = report_unattributed(report, kind);

    ptr_array_for_each(const struct stack, stack, report->stacks[kind])
        add_line(folding, fold(report, stack), waits_by_key(stack_waits(stack), report->sort));
    if (stackless.count)
        add_line(folding, g_strconcat(stack_lists[kind].folded_root, FRAME_NO_STACK, NULL),
                 waits_by_key(stackless, report->sort));
}

/* Nearly every run has some calls and samples, and scripts add up all the lines to count the waits.
 */
static bool is_shown(const struct report *report, enum stack_kind kind)
{
    if (kind == STACK_CPU && report_kind_matters(report, STACK_WAITER) &&
        report_leading_kind(report) != STACK_CPU)
        return false;
    return stack_lists[kind].folded_root &&
           (kind == STACK_WAITER || report_kind_matters(report, kind));
}

static void folded_write(FILE *out, const struct report *report,
                         G_GNUC_UNUSED const struct text_options *options)
{
    g_autoptr(GArray) lines = array_new(struct line);
    g_autoptr(GHashTable) index = bytes_table_new();
    struct folding folding = {lines, index};

    if (report->allocator.coverage != COVERAGE_FULL || report->totals.unfinished_count)
        add_caveats(&folding, report);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (is_shown(report, kind))
            add_stacks(&folding, report, kind);
    array_for_each(const struct line, line, lines)
        fprintf(out, "%s %" PRIu64 "\n", line->frames, line->weight);
}

const struct format_writer folded_writer = {.write = folded_write, .hides_caveats = true};
