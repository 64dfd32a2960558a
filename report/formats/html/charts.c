#include "report/formats/html/charts.h"

#include "report/analysis/emphasis.h"
#include "report/display/figures.h"
#include "report/display/frames.h"
#include "report/display/names.h"
#include "report/formats/html/escape.h"
#include "report/formats/text_page.h"
#include "report/model/sums.h"

enum {
    SUMMARY_FRAMES = 3,
    SUMMARY_NAME_COLUMNS = 60,
    AXIS_STEPS = 4,
};

/* At least 1% unless `part` is 0, so that a small bar is still visible. */
static double bar_percent(uint64_t part, uint64_t whole)
{
    return part ? CLAMP(100.0 * (double)part / (double)MAX(whole, 1), 1.0, 100.0) : 0;
}

/* Opens an element whose bar shows the share that `part` has of `whole`. */
static void open_bar(FILE *out, const char *tag, struct waits part, struct waits whole)
{
    fprintf(out, "<%s style=\"--count:%.1f%%;--time:%.1f%%\"", tag,
            bar_percent(part.count, whole.count), bar_percent(part.wait_ns, whole.wait_ns));
}

static struct words time_at_bar(uint64_t bar_ns, double bars)
{
    return words_duration((uint64_t)MIN((double)bar_ns * bars, (double)INT64_MAX));
}

void html_timeline(FILE *out, const struct report *report)
{
    const struct waits *bars = (const struct waits *)report->timeline->data;
    unsigned bar_count = report->timeline->len;
    uint64_t bar_ns = report->interval_ns;
    if (!bar_count || !report->totals.count)
        return;
    struct waits peak = {0};
    for (unsigned i = 0; i < bar_count; i++)
        peak = (struct waits){MAX(peak.count, bars[i].count), MAX(peak.wait_ns, bars[i].wait_ns)};

    html_printf(out,
                "<section id=\"timeline\"><div class=\"heading\"><h2>Waits over time</h2>\n"
                "<p>A bar is %s. The tallest has <span class=\"of-count\">%s</span>"
                "<span class=\"of-time\">%s of waiting</span>.</p></div>\n<div id=\"bars\">\n",
                words_duration(bar_ns).text, words_count_of(peak.count, "wait").text,
                words_duration(peak.wait_ns).text);
    for (unsigned i = 0; i < bar_count; i++) {
        open_bar(out, "div", bars[i], peak);
        html_printf(out, " title=\"From %s: %s, %s\"></div>\n", time_at_bar(bar_ns, i).text,
                    words_count_of(bars[i].count, "wait").text,
                    words_duration(bars[i].wait_ns).text);
    }
    fputs("</div><p class=\"footnote\"><span>start</span>", out);
    for (unsigned step = 1; step <= AXIS_STEPS; step++)
        html_printf(out, "<span>%s</span>",
                    time_at_bar(bar_ns, (double)bar_count * step / AXIS_STEPS).text);
    fputs("</p></section>\n", out);
}

void html_label(FILE *out, const struct report *report, const char *label)
{
    if (report_shown_label(report, label))
        html_printf(out, " <small class=\"label\">%s</small>", words_escaped(label));
}

struct row {
    const char *name;
    struct waits waits;
    const char *last; /* the text of the last column, which differs by table */
    const char *allocator;
};

static struct row size_class_row(const struct report *report, unsigned index)
{
    const struct size_range *range = &g_array_index(report->size_classes, struct size_range, index);
    uint64_t mean_ns = range->wait_ns / MAX(range->count, 1);
    return (struct row){intern_string(words_size_range(range).text),
                        {range->count, range->wait_ns},
                        intern_string(words_duration(mean_ns).text),
                        NULL};
}

static struct row lock_row(const struct report *report, unsigned index)
{
    const struct lock *lock = &g_array_index(report->locks, struct lock, index);
    return (struct row){lock->name,
                        {lock->count, lock->wait_ns},
                        intern_string(words_count(lock->threads).text),
                        lock->allocator};
}

static struct row thread_row(const struct report *report, unsigned index)
{
    const struct thread_group *group = &g_array_index(report->threads, struct thread_group, index);
    return (struct row){group->name,
                        {group->count, group->wait_ns},
                        intern_string(words_count(group->threads).text),
                        NULL};
}

static struct row allocator_row(const struct report *report, unsigned index)
{
    const struct allocator *allocator = &g_array_index(report->allocators, struct allocator, index);
    const char *name = allocator->version ? intern_printf("%s, version %s", allocator->label,
                                                          words_version(allocator))
                                          : allocator->label;
    return (struct row){
        name, {allocator->count, allocator->wait_ns}, coverage_name(allocator->coverage), NULL};
}

static struct row call_row(const struct report *report, unsigned index)
{
    const struct kernel_calls *calls =
        &g_array_index(report->kernel_calls, struct kernel_calls, index);
    return (struct row){calls->call,
                        {calls->count, calls->time_ns},
                        intern_string(words_bytes(calls->released_bytes).text),
                        NULL};
}

struct table {
    const char *first_column, *last_column;
    unsigned rows;
    struct row (*row)(const struct report *, unsigned);
};

static void write_table(FILE *out, const struct report *report, enum role role,
                        const struct table *table)
{
    html_printf(out,
                "<div class=\"scroll\"><table>\n<thead><tr><th>%s<th>%s<th>Time<th>%s</thead>\n",
                table->first_column, role == ROLE_KERNEL ? "Calls" : "Waits", table->last_column);
    for (unsigned i = 0; i < table->rows; i++) {
        struct row row = table->row(report, i);
        open_bar(out, "tr", row.waits, report_events(report, role));
        html_printf(out, "><td>%s", words_escaped(row.name));
        html_label(out, report, row.allocator);
        html_printf(out, "<td>%s<td>%s<td>%s</tr>\n", words_count(row.waits.count).text,
                    words_duration(row.waits.wait_ns).text, row.last);
    }
    fputs("</table></div>\n", out);
}

void html_call_table(FILE *out, const struct report *report)
{
    write_table(out, report, ROLE_KERNEL,
                &(struct table){"Call", "Released", report->kernel_calls->len, call_row});
}

void html_tables(FILE *out, const struct report *report)
{
    unsigned allocators = report->allocators->len > 1 ? report->allocators->len : 0;
    const struct {
        const char *id, *title;
        struct table table;
    } sections[] = {
        {"allocators", "Allocators", {"Allocator", "Coverage", allocators, allocator_row}},
        {"size-classes",
         "Size classes",
         {"Block size", "Mean", report->size_classes->len, size_class_row}},
        {"locks", "Locks", {"Lock", "Threads", report->locks->len, lock_row}},
        {"threads", "Threads", {"Name", "Threads", report->threads->len, thread_row}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        if (!sections[i].table.rows)
            continue;
        html_printf(out, "<section id=\"%s\"><h2>%s</h2>", sections[i].id, sections[i].title);
        write_table(out, report, ROLE_WAITER, &sections[i].table);
        fputs("</section>\n", out);
    }
}

static void write_stack(FILE *out, const struct report *report, const struct stack *stack,
                        const char *event, struct waits whole)
{
    const char *bytes = stack->released_bytes
                            ? intern_printf("%s released", words_bytes(stack->released_bytes).text)
                            : intern_or_empty(words_stack_sizes(stack).text);

    open_bar(out, "details", (struct waits){stack->count, stack->wait_ns}, whole);
    html_printf(out, "><summary><span class=\"name\"><b>%s</b>",
                words_escaped(words_operation(stack)));
    html_label(out, report, stack->allocator);
    unsigned own = 0;
    stack_first_program_frame(stack, &own);
    fputs(own ? " &lsaquo; &hellip;" : "", out);
    for (unsigned i = own; i < MIN(stack->frames->len, own + SUMMARY_FRAMES); i++) {
        const struct frame *frame = stack->frames->pdata[i];
        html_printf(out, " &lsaquo; %s", words_short_name(frame->label, SUMMARY_NAME_COLUMNS));
        if (i == own && frame->line)
            html_printf(out, "<small>%s</small>", words_escaped(frame->place));
    }
    html_printf(out,
                "</span><span>%s</span><span>%s</span><span>%s</span><span>%s max</span>"
                "</summary>",
                bytes, words_count_of(stack->count, event).text,
                words_duration(stack->wait_ns).text, words_duration(stack->max_wait_ns).text);
    if (stack->kernel_ns)
        html_printf(out, "<p class=\"footnote\">%s</p>", text_of_holder_in_kernel(stack));
    fputs("<ol class=\"name\">\n", out);
    for (unsigned i = 0; i < stack->frames->len; i++) {
        const struct frame *frame = stack->frames->pdata[i];
        html_printf(out, "<li>%s<small>%s%s%s</small>\n", words_escaped(frame->label),
                    frame->function ? words_escaped(frame->place) : "",
                    frame->inlined ? " (inlined)" : "", frame->tail_call ? " (tail call)" : "");
    }
    fputs(stack->truncated ? "<li>&hellip;</ol></details>\n" : "</ol></details>\n", out);
}

static void write_stack_list(FILE *out, const struct report *report, enum role role)
{
    static const struct {
        const char *id, *title, *event;
    } lists[] = {
        [ROLE_WAITER] = {"waiters", "Top waiters", "wait"},
        [ROLE_HOLDER] = {"holders", "Top holders", "hold"},
        [ROLE_KERNEL] = {"kernel-stacks", "Top system calls", "call"},
    };
    const GPtrArray *stacks = report_stacks(report, role);
    if (!stacks->len)
        return;
    struct waits whole = {0};
    for (unsigned i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        whole.count = saturated_sum(whole.count, stack->count);
        whole.wait_ns = saturated_sum(whole.wait_ns, stack->wait_ns);
    }
    html_printf(out, "<section id=\"%s\"><h2>%s</h2>\n", lists[role].id, lists[role].title);
    for (unsigned i = 0; i < MIN(stacks->len, TOP_IN_LOG); i++)
        write_stack(out, report, stacks->pdata[i], lists[role].event, whole);
    if (stacks->len > TOP_IN_LOG)
        html_printf(out, "<p class=\"footnote\">The flame graph has all %s.</p>",
                    words_count_of(stacks->len, "stack").text);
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
