#include "report/formats/html/charts.h"

#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/formats/html/escape.h"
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

struct row {
    const char *name;
    struct waits waits;
    const char *last; /* the text of the last column, which differs by table */
};

static struct row size_class_row(const struct report *report, unsigned index)
{
    const struct size_range *range = &g_array_index(report->size_classes, struct size_range, index);
    uint64_t mean_ns = range->wait_ns / MAX(range->count, 1);
    return (struct row){intern_string(words_size_range(range).text),
                        {range->count, range->wait_ns},
                        intern_string(words_duration(mean_ns).text)};
}

static struct row lock_row(const struct report *report, unsigned index)
{
    const struct lock *lock = &g_array_index(report->locks, struct lock, index);
    return (struct row){
        lock->name, {lock->count, lock->wait_ns}, intern_string(words_count(lock->threads).text)};
}

static struct row thread_row(const struct report *report, unsigned index)
{
    const struct thread_group *group = &g_array_index(report->threads, struct thread_group, index);
    return (struct row){group->name,
                        {group->count, group->wait_ns},
                        intern_string(words_count(group->threads).text)};
}

static struct waits all_waits(const struct report *report)
{
    return (struct waits){report->totals.count, report->totals.wait_ns};
}

void html_tables(FILE *out, const struct report *report)
{
    const struct {
        const char *id, *title, *first_column, *last_column;
        unsigned rows;
        struct row (*row)(const struct report *, unsigned);
    } tables[] = {
        {"size-classes", "Size classes", "Block size", "Mean", report->size_classes->len,
         size_class_row},
        {"locks", "Locks", "Lock", "Threads", report->locks->len, lock_row},
        {"threads", "Threads", "Name", "Threads", report->threads->len, thread_row},
    };

    for (size_t t = 0; t < G_N_ELEMENTS(tables); t++) {
        if (!tables[t].rows)
            continue;
        html_printf(out,
                    "<section id=\"%s\"><h2>%s</h2><div class=\"scroll\"><table>\n"
                    "<thead><tr><th>%s<th>Waits<th>Time<th>%s</thead>\n",
                    tables[t].id, tables[t].title, tables[t].first_column, tables[t].last_column);
        for (unsigned i = 0; i < tables[t].rows; i++) {
            struct row row = tables[t].row(report, i);
            open_bar(out, "tr", row.waits, all_waits(report));
            html_printf(out, "><td>%s<td>%s<td>%s<td>%s</tr>\n", words_escaped(row.name),
                        words_count(row.waits.count).text, words_duration(row.waits.wait_ns).text,
                        row.last);
        }
        fputs("</table></div></section>\n", out);
    }
}

static void write_stack(FILE *out, const struct stack *stack, const char *event, struct waits whole)
{
    open_bar(out, "details", (struct waits){stack->count, stack->wait_ns}, whole);
    html_printf(out, "><summary><span class=\"name\"><b>%s</b>", words_escaped(stack->operation));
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
                "</summary><ol class=\"name\">\n",
                words_stack_sizes(stack).text, words_count_of(stack->count, event).text,
                words_duration(stack->wait_ns).text, words_duration(stack->max_wait_ns).text);
    for (unsigned i = 0; i < stack->frames->len; i++) {
        const struct frame *frame = stack->frames->pdata[i];
        html_printf(out, "<li>%s<small>%s%s%s</small>\n", words_escaped(frame->label),
                    frame->function ? words_escaped(frame->place) : "",
                    frame->inlined ? " (inlined)" : "", frame->tail_call ? " (tail call)" : "");
    }
    fputs(stack->truncated ? "<li>&hellip;</ol></details>\n" : "</ol></details>\n", out);
}

static void write_stack_list(FILE *out, const char *id, const GPtrArray *stacks, const char *event)
{
    if (!stacks->len)
        return;
    struct waits whole = {0};
    for (unsigned i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        whole.count = saturated_sum(whole.count, stack->count);
        whole.wait_ns = saturated_sum(whole.wait_ns, stack->wait_ns);
    }
    html_printf(out, "<section id=\"%s\"><h2>Top %s</h2>\n", id, id);
    for (unsigned i = 0; i < MIN(stacks->len, TOP_IN_LOG); i++)
        write_stack(out, stacks->pdata[i], event, whole);
    if (stacks->len > TOP_IN_LOG)
        html_printf(out, "<p class=\"footnote\">The flame graph has all %s.</p>",
                    words_count_of(stacks->len, "stack").text);
    fputs("</section>\n", out);
}

void html_stacks(FILE *out, const struct report *report)
{
    write_stack_list(out, "waiters", report->stacks, "wait");
    write_stack_list(out, "holders", report->holders, "hold");
}
