#include "report/formats/html/charts.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/html/data.h"
#include "report/formats/html/escape.h"
#include "report/formats/html/rows.h"

enum {
    AXIS_STEPS = 4
};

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
    struct phase phase = report_worst_phase(report);
    struct waits peak = {0};
    for (unsigned i = 0; i < bar_count; i++)
        peak = (struct waits){MAX(peak.count, bars[i].count), MAX(peak.wait_ns, bars[i].wait_ns)};

    html_printf(
        out,
        "<section id=\"timeline\"><div class=\"heading\"><h2>Waits over time</h2>\n"
        "<p id=\"bar\"></p><p>A bar is %s. The tallest has <span class=\"of-count\">%s</span>"
        "<span class=\"of-time\">%s of waiting</span>.%s</p></div>\n<div id=\"bars\">\n",
        words_duration(bar_ns).text, words_count_of(peak.count, "wait").text,
        words_duration(peak.wait_ns).text, phase.duration_ns ? " The worst phase is shaded." : "");
    for (unsigned i = 0; i < bar_count; i++) {
        double middle_ns = (i + 0.5) * (double)bar_ns - (double)phase.start_ns;
        html_open_bar(out, "div", bars[i], peak);
        fputs(middle_ns > 0 && middle_ns < (double)phase.duration_ns ? " class=\"worst\"" : "",
              out);
        html_printf(out, " title=\"From %s: %s, %s of waiting\"></div>\n",
                    time_at_bar(bar_ns, i).text, words_count_of(bars[i].count, "wait").text,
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
    const char *allocator;
    struct frame frame; /* shown if there is no name */
};

static struct row size_class_row(const void *item)
{
    const struct size_range *range = item;
    uint64_t mean_ns = range->wait_ns / MAX(range->count, 1);
    return (struct row){.name = intern_string(words_size_range(range).text),
                        .waits = {range->count, range->wait_ns},
                        .last = intern_string(words_duration(mean_ns).text)};
}

static struct row lock_row(const void *item)
{
    const struct lock *lock = item;
    return (struct row){.name = lock->name,
                        .waits = {lock->count, lock->wait_ns},
                        .last = intern_string(words_count(lock->threads).text),
                        .allocator = lock->allocator};
}

static struct row thread_row(const void *item)
{
    const struct thread_group *group = item;
    return (struct row){.name = group->name,
                        .waits = {group->count, group->wait_ns},
                        .last = intern_string(words_count(group->threads).text)};
}

static struct row allocator_row(const void *item)
{
    static const char *const seen[] = {
        [COVERAGE_NONE] = "none", [COVERAGE_PARTIAL] = "some", [COVERAGE_FULL] = "all"};
    const struct allocator *allocator = item;
    const char *name = allocator->version ? intern_printf("%s, version %s", allocator->label,
                                                          words_version(allocator))
                                          : allocator->label;
    return (struct row){.name = name,
                        .waits = {allocator->count, allocator->wait_ns},
                        .last = seen[allocator->coverage]};
}

static struct row call_row(const void *item)
{
    const struct kernel_calls *calls = item;
    return (struct row){.name = calls->call,
                        .waits = {calls->count, calls->time_ns},
                        .last = intern_string(words_bytes(calls->released_bytes).text)};
}

static struct row call_site_row(const void *item)
{
    const struct call_site *site = item;
    struct frame frame = *site->frame;

    /* Without lines, a site is a whole function. */
    if (!frame.file)
        frame.place = frame.label;
    return (struct row){.frame = frame,
                        .waits = site->waits,
                        .last = intern_string(words_count(site->stacks).text)};
}

struct table {
    const char *first_column, *last_column;
    GArray *items;
    struct row (*row)(const void *item);
    guint top; /* the rows to show; 0 for all */
};

static struct row row_at(const struct table *table, guint index)
{
    return table->row(table->items->data + (size_t)index * g_array_get_element_size(table->items));
}

static void write_row(FILE *out, const struct report *report, struct row row, struct waits whole,
                      bool hidden)
{
    html_open_row(out, "tr", row.waits, whole, hidden);
    if (row.frame.label) {
        fputs("><td><span class=\"name site\">", out);
        html_frame(out, &row.frame);
        fputs("</span>", out);
    } else {
        html_printf(out, "><td>%s", words_escaped(row.name));
    }
    html_label(out, report, row.allocator);
    html_printf(out,
                "<td>%s<td>%s<td><span class=\"of-count\">%s</span>"
                "<span class=\"of-time\">%s</span><td>%s</tr>\n",
                words_count(row.waits.count).text, words_duration(row.waits.wait_ns).text,
                words_percent(row.waits.count, whole.count).text,
                words_percent(row.waits.wait_ns, whole.wait_ns).text, row.last);
}

static void write_table(FILE *out, const struct report *report, enum role role,
                        const struct table *table)
{
    guint top = table->top ? table->top : table->items->len;
    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(struct waits));
    for (guint i = 0; i < table->items->len; i++) {
        struct row row = row_at(table, i);
        g_array_append_val(weights, row.waits);
    }
    g_autoptr(GArray) order = html_rank_rows(weights, report->sort, top);

    html_printf(out,
                "<div class=\"scroll\"><table>\n<thead><tr><th>%s<th class=\"count\">%s"
                "<th class=\"time\">Time<th>Share<th>%s</thead>"
                "<tbody class=\"ranked\" data-top=\"%u\">\n",
                table->first_column, role == ROLE_KERNEL ? "Calls" : "Waits", table->last_column,
                top);
    for (guint i = 0; i < order->len; i++)
        write_row(out, report, row_at(table, g_array_index(order, guint, i)),
                  report_events(report, role), i >= top);
    fputs("</table></div>\n", out);
}

void html_call_table(FILE *out, const struct report *report)
{
    write_table(out, report, ROLE_KERNEL,
                &(struct table){"Call", "Given back", report->kernel_calls, call_row, 0});
}

void html_call_sites(FILE *out, const struct report *report)
{
    enum role role = report_kernel_leads(report) ? ROLE_KERNEL : ROLE_WAITER;
    g_autoptr(GArray) sites = report_call_sites(report, role);

    /* If no two stacks share a line, their own list says it all. */
    if (!sites->len || sites->len == report_stacks(report, role)->len)
        return;
    fprintf(
        out,
        "<section id=\"call-sites\" data-role=\"%s\"><div class=\"heading\"><h2>%s by call site in "
        "your code</h2>",
        html_role_name(role), role == ROLE_KERNEL ? "System calls" : "Waits");
    if (sites->len > TOP_IN_LOG)
        fprintf(out, "<p>The top %d of %s.</p>", TOP_IN_LOG, words_count(sites->len).text);
    fputs("</div>\n", out);
    write_table(out, report, role,
                &(struct table){"Call site", "Stacks", sites, call_site_row, TOP_IN_LOG});
    fputs("</section>\n", out);
}

void html_tables(FILE *out, const struct report *report)
{
    g_autoptr(GArray) pools = report_thread_pools(report);
    const struct {
        const char *id, *title;
        guint rows_min;
        struct table table;
    } sections[] = {
        {"allocators",
         "Waits by allocator",
         2,
         {"Allocator", "Waits seen", report->allocators, allocator_row, 0}},
        {"size-classes",
         "Waits by block size",
         1,
         {"Block size", "Average", report->size_classes, size_class_row, 0}},
        {"locks", "Waits by lock", 1, {"Lock", "Threads", report->locks, lock_row, 0}},
        {"threads", "Waits by thread name", 1, {"Name", "Threads", pools, thread_row, 0}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        if (sections[i].table.items->len < sections[i].rows_min)
            continue;
        html_printf(out, "<section id=\"%s\"><h2>%s</h2>", sections[i].id, sections[i].title);
        write_table(out, report, ROLE_WAITER, &sections[i].table);
        fputs("</section>\n", out);
    }
}
