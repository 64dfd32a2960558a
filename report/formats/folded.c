/* Folded stacks, as flamegraph.pl and speedscope read them: "main;work;free 12". */
#include <inttypes.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"

#define KERNEL_ROOT "[system calls];"

struct line {
    const char *frames;
    uint64_t weight;
};

/* Stacks that differ only in their line numbers fold into one line. */
struct folding {
    GPtrArray *lines;      /* in the order of the ranking */
    GHashTable *by_frames; /* owns the lines and their text */
};

/* The format has no escapes, so each of the characters in `reserved` becomes `substitute`. */
static void append_name(GString *frames, const char *name, const char *reserved, char substitute)
{
    size_t start = frames->len;
    g_string_append(frames, words_escaped(name));
    g_strdelimit(frames->str + start, reserved, substitute);
}

static char *fold(const struct stack *stack)
{
    GString *frames = g_string_new(stack->call ? KERNEL_ROOT : "");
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
    struct line *line = g_hash_table_lookup(folding->by_frames, frames);
    if (line) {
        line->weight = saturated_sum(line->weight, weight);
        g_free(frames);
        return;
    }
    line = g_new(struct line, 1);
    *line = (struct line){.frames = frames, .weight = weight};
    g_hash_table_insert(folding->by_frames, frames, line);
    g_ptr_array_add(folding->lines, line);
}

/* The format has no comments, so each caveat becomes a stack of weight 0, which changes no
 * total. */
static void add_caveats(struct folding *folding, const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);
    for (unsigned i = 0; i < caveats->len; i++) {
        GString *frame = g_string_new("[heapjam: ");
        append_name(frame, caveats->pdata[i], ";", ',');
        g_string_append_c(frame, ']');
        add_line(folding, g_string_free(frame, FALSE), 0);
    }
}

static void add_stacks(struct folding *folding, const struct report *report, enum role role)
{
    const GPtrArray *stacks = report_stacks(report, role);
    struct waits stackless = report_unattributed(report, role);
    bool by_time = report->sort == SORT_WAIT;

    for (unsigned i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        add_line(folding, fold(stack), by_time ? stack->wait_ns : stack->count);
    }
    if (stackless.count)
        add_line(folding,
                 g_strdup(role == ROLE_KERNEL ? KERNEL_ROOT FRAME_NO_STACK : FRAME_NO_STACK),
                 by_time ? stackless.wait_ns : stackless.count);
}

static void folded_write(FILE *out, const struct report *report,
                         G_GNUC_UNUSED const struct text_options *options)
{
    const struct totals *totals = &report->totals;
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    g_autoptr(GHashTable) by_frames =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct folding folding = {.lines = lines, .by_frames = by_frames};

    if (report->allocator.coverage != COVERAGE_FULL || totals->unfinished_count)
        add_caveats(&folding, report);
    add_stacks(&folding, report, ROLE_WAITER);
    /* Nearly every run makes some calls, and scripts add up all the lines to count the waits. */
    if (report_kernel_matters(report))
        add_stacks(&folding, report, ROLE_KERNEL);

    for (unsigned i = 0; i < lines->len; i++) {
        const struct line *line = lines->pdata[i];
        fprintf(out, "%s %" PRIu64 "\n", line->frames, line->weight);
    }
}

const struct format_writer folded_writer = {.write = folded_write, .hides_caveats = true};
