#include "report/formats/html/stacks.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"
#include "report/formats/html/data.h"
#include "report/formats/html/escape.h"
#include "report/formats/html/rows.h"

enum {
    CALLERS_SHOWN = 3,
    CALLER_COLUMNS = 60,
};

static const struct {
    const char *id, *title, *event;
} lists[] = {
    [ROLE_WAITER] = {"waiters", "Stacks that waited", "wait"},
    [ROLE_HOLDER] = {"holders", "Holders: stacks that held a lock while others waited", "hold"},
    [ROLE_KERNEL] = {"kernel-stacks", "Stacks that made system calls", "call"},
};

/* Holders rank by time under either key. */
static struct waits weight_of(enum role role, struct waits waits)
{
    return role == ROLE_HOLDER ? (struct waits){waits.wait_ns, waits.wait_ns} : waits;
}

static struct waits waits_of(const struct stack *stack)
{
    return (struct waits){stack->count, stack->wait_ns};
}

static void write_site(FILE *out, const struct report *report, const struct stack *stack)
{
    guint index = 0;
    const struct frame *frame = stack_first_program_frame(stack, &index);

    html_printf(out, "<span class=\"name\"><span class=\"site\"><b>%s</b>",
                words_escaped(words_operation(stack)));
    html_label(out, report, stack->allocator);
    if (frame) {
        fputs(" in ", out);
        html_frame(out, frame);
    }
    if (stack->locks->len)
        html_printf(out, "<small>, holding %s%s</small>",
                    words_escaped(g_array_index(stack->locks, struct held_lock, 0).name),
                    stack->locks->len > 1 ? " and others" : "");
    fputs("</span> <span class=\"callers\">", out);
    for (guint i = 0; frame && i < CALLERS_SHOWN; i++) {
        frame = stack_next_program_frame(stack, &index);
        if (frame)
            html_printf(out, " &lsaquo; %s", words_short_name(frame->label, CALLER_COLUMNS));
    }
    fputs("</span></span>", out);
}

static void write_figures(FILE *out, enum role role, const struct stack *stack, struct waits whole)
{
    const char *bytes =
        stack->released_bytes
            ? intern_printf("%s given back", words_bytes(stack->released_bytes).text)
            : intern_or_empty(words_stack_sizes(stack).text);

    html_printf(out, " <span class=\"cells\"><span>%s</span> <span class=\"%s\">%s", bytes,
                role == ROLE_HOLDER ? "" : "count",
                words_count_of(stack->count, lists[role].event).text);
    if (role != ROLE_HOLDER)
        html_printf(out, " (%s)", words_percent(stack->count, whole.count).text);
    html_printf(out, "</span> <span class=\"%s\">%s%s (%s)</span> <span>%s max</span></span>",
                role == ROLE_HOLDER ? "ranking" : "time", role == ROLE_HOLDER ? "caused " : "",
                words_duration(stack->wait_ns).text,
                words_percent(stack->wait_ns, whole.wait_ns).text,
                words_duration(stack->max_wait_ns).text);
}

static void write_frames(FILE *out, const struct stack *stack)
{
    enum frame_kind own = html_own_kind(stack);

    fputs("<ol class=\"name\">\n", out);
    for (guint i = 0; i < stack->frames->len; i++) {
        const struct frame *frame = stack->frames->pdata[i];
        fputs(frame_kind(frame) < own ? "<li class=\"library\">" : "<li>", out);
        html_frame(out, frame);
        fprintf(out, "<small>%s%s</small></li>\n", frame->inlined ? " (inlined)" : "",
                frame->tail_call ? " (tail call)" : "");
    }
    fputs(stack->truncated ? "<li>" FRAME_TRUNCATED "</li></ol>" : "</ol>", out);
}

static void write_stack(FILE *out, const struct report *report, enum role role, guint index,
                        bool hidden)
{
    const struct stack *stack = report_stacks(report, role)->pdata[index];
    struct waits whole = report_events(report, role);

    html_open_row(out, "details", weight_of(role, waits_of(stack)), weight_of(role, whole), hidden);
    fprintf(out, " data-stack=\"%u\"><summary>", index);
    write_site(out, report, stack);
    write_figures(out, role, stack, whole);
    fputs("</summary>", out);
    if (stack->locks->len)
        html_printf(out, "<p class=\"footnote\">%s</p>", text_of_holder_locks(stack));
    if (stack->kernel_ns)
        html_printf(out, "<p class=\"footnote\">%s</p>", text_of_holder_in_kernel(stack));
    write_frames(out, stack);
    fputs("</details>\n", out);
}

/* A few long waits may be most of the waiting, and yet be far down the list by count. */
static void write_worst_if_hidden(FILE *out, const struct report *report, enum role role,
                                  const GArray *weights)
{
    g_autoptr(GArray) rows = html_rank_rows(weights, SORT_COUNT, TOP_IN_LOG);
    g_autoptr(GArray) by_time = html_rank_rows(weights, SORT_WAIT, 1);
    guint worst = g_array_index(by_time, guint, 0);

    if (rows->len <= TOP_IN_LOG || g_array_index(rows, guint, TOP_IN_LOG) != worst)
        return;
    const struct stack *stack = report_stacks(report, role)->pdata[worst];
    html_printf(
        out,
        "<p class=\"note of-count\">The stack that took the most time is not among these: %s, with "
        "%s (%s). Rank by time to see it.</p>\n",
        words_escaped(words_call_site(stack)), words_duration(stack->wait_ns).text,
        words_percent(stack->wait_ns, report_events(report, role).wait_ns).text);
}

static void write_stack_list(FILE *out, const struct report *report, enum role role)
{
    const GPtrArray *stacks = report_stacks(report, role);
    if (!stacks->len)
        return;

    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(struct waits));
    for (guint i = 0; i < stacks->len; i++) {
        struct waits weight = weight_of(role, waits_of(stacks->pdata[i]));
        g_array_append_val(weights, weight);
    }
    g_autoptr(GArray) rows = html_rank_rows(weights, report->sort, TOP_IN_LOG);

    html_printf(out, "<section id=\"%s\"><div class=\"heading\"><h2>%s</h2>", lists[role].id,
                lists[role].title);
    if (stacks->len > TOP_IN_LOG)
        html_printf(out, "<p>The top %d of %s. The flame graph has them all.</p>", TOP_IN_LOG,
                    words_count(stacks->len).text);
    fputs("</div>\n", out);
    write_worst_if_hidden(out, report, role, weights);
    fprintf(out, "<div class=\"ranked\" data-role=\"%s\" data-top=\"%d\">\n", html_role_name(role),
            TOP_IN_LOG);
    for (guint i = 0; i < rows->len; i++)
        write_stack(out, report, role, g_array_index(rows, guint, i), i >= TOP_IN_LOG);
    fputs("</div>\n", out);
    if (role == ROLE_HOLDER)
        html_printf(out, "<p class=\"footnote\">%s</p>\n", text_of_handoff(report));
    fputs("</section>\n", out);
}

void html_stacks(FILE *out, const struct report *report)
{
    bool kernel_leads = report_kernel_leads(report);

    if (kernel_leads)
        write_stack_list(out, report, ROLE_KERNEL);
    write_stack_list(out, report, ROLE_WAITER);
    write_stack_list(out, report, ROLE_HOLDER);
    if (!kernel_leads)
        write_stack_list(out, report, ROLE_KERNEL);
}
