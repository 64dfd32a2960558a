/* The whole report as text. */
#include "report/formats/formats.h"

#include <math.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"

enum {
    NO_LIMIT = G_MAXINT,
    TABLE_ROWS = 20,
    NAME_COLUMNS = 26,
    LABEL_COLUMNS_MAX = 60,
    TIMELINE_ROWS = 16,
    BAR_COLUMNS = 20,
};

static void heading(struct page *page, const char *text)
{
    page_end_line(page);
    page_paragraph(page, STYLE_BOLD, text, NO_LIMIT);
}

static void table_columns(struct page *page, unsigned name_columns, const char *name,
                          const char *events, const char *rest)
{
    page_print(page, STYLE_DIM, "  %-*s %13s %6s %9s %6s%s", (int)name_columns, name, events, "",
               "time", "", rest);
    page_end_line(page);
}

/* Leaves the line open, for more columns. */
static void table_cells(struct page *page, unsigned name_columns, const char *name,
                        struct waits part, struct waits whole)
{
    name = page->shorten ? words_shortened(name, name_columns) : words_escaped(name);
    page_print(page, STYLE_PLAIN, "  %s%*s %13s %6s %9s %6s", name,
               (int)(name_columns - MIN(name_columns, words_columns(name))), "",
               words_count(part.count).text, words_percent(part.count, whole.count).text,
               words_duration(part.wait_ns).text, words_percent(part.wait_ns, whole.wait_ns).text);
}

/* The same two for a table of waits, with names of the usual width. */

static void table_heading(struct page *page, const char *title, const char *name, const char *rest)
{
    heading(page, title);
    table_columns(page, NAME_COLUMNS, name, "waits", rest);
}

static void table_row(struct page *page, const struct report *report, const char *name,
                      uint64_t count, uint64_t wait_ns)
{
    table_cells(page, NAME_COLUMNS, name, (struct waits){count, wait_ns},
                report_events(report, ROLE_WAITER));
}

static void table_end(struct page *page, guint rows, guint shown)
{
    if (rows > shown)
        page_print(page, STYLE_PLAIN, "  ... and %s more\n", words_count(rows - shown).text);
}

static void write_overview(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    page_verdict(page, report);
    if (report_percentile_ns(report, 1))
        page_print(page, STYLE_PLAIN, "Median wait %s, 99th percentile %s, longest %s.\n",
                   words_duration(report_percentile_ns(report, 0.5)).text,
                   words_duration(report_percentile_ns(report, 0.99)).text,
                   words_duration(report->totals.max_wait_ns).text);
    for (guint i = 0; i < caveats->len; i++)
        page_paragraph(page, STYLE_WARNING, caveats->pdata[i], NO_LIMIT);
    page_paragraph(page, STYLE_PLAIN, text_of_release_stack(report), NO_LIMIT);

    if (report->findings->len)
        heading(page, "Findings");
    for (guint i = 0; i < report->findings->len; i++) {
        const struct finding *finding = &g_array_index(report->findings, struct finding, i);
        const char *text = text_of_finding(report, i);
        page_paragraph(page, STYLE_PLAIN,
                       finding->memory ? intern_printf("%s %s", text, finding->memory) : text,
                       NO_LIMIT);
        /* On one line however long, so that it can be copied. */
        if (*words_variables(finding->environment))
            page_print(page, STYLE_PLAIN, "    %s\n", words_variables(finding->environment));
    }
}

static void write_stacks(struct page *page, const struct report *report, enum role role,
                         const char *title, unsigned top)
{
    guint count = report_stacks(report, role)->len;

    if (count)
        heading(page, intern_printf("%s (%s of %s)", title, words_count(MIN(top, count)).text,
                                    words_count(count).text));
    for (guint i = 0; i < MIN(top, count); i++) {
        page_end_line(page);
        page_stack(page, report, role, i, 0);
    }
}

static void write_call_sites(struct page *page, const struct report *report, enum role role,
                             unsigned top)
{
    g_autoptr(GArray) sites = report_call_sites(report, role);

    if (!call_sites_say_more(report, role, sites))
        return;
    page_end_line(page);
    page_call_sites(page, report, role, sites, top);
}

static void write_note(struct page *page, const char *text)
{
    if (text)
        page_end_line(page);
    page_paragraph(page, STYLE_PLAIN, text, NO_LIMIT);
}

const char *text_of_handoff(const struct report *report)
{
    const struct totals *totals = &report->totals;
    if (!report->holders->len)
        return NULL;

    const char *wakes = intern_printf(" The holders spent %s on %s of waiting threads.",
                                      words_duration(totals->wake_ns).text,
                                      words_count_of(totals->wake_count, "wake-up").text);
    const char *ready = intern_printf(" For %s of that, a thread had been woken but got no CPU.",
                                      words_duration(totals->ready_ns).text);
    return intern_printf(
        "No holder caused the other %s of the waiting (%s). That is mostly hand-off: "
        "the lock was already free, but the thread that would take it next was not running "
        "yet.%s%s",
        words_duration(totals->handoff_ns).text,
        words_percent(totals->handoff_ns, totals->wait_ns).text, totals->ready_ns ? ready : "",
        totals->wake_count ? wakes : "");
}

static void write_kernel(struct page *page, const struct report *report, unsigned top)
{
    const struct kernel_totals *kernel = &report->kernel;

    heading(page, "System calls");
    page_paragraph(page, STYLE_WARNING, text_of_unmeasured_calls(report), NO_LIMIT);
    if (kernel->measured && !kernel->count)
        page_paragraph(page, STYLE_PLAIN, "The allocator made none.", NO_LIMIT);
    /* Totals that matter stand above the verdict. */
    if (!report_kernel_matters(report))
        page_paragraph(page, STYLE_PLAIN, report_kernel_headline(report), NO_LIMIT);
    if (report->kernel_calls->len)
        table_columns(page, NAME_COLUMNS, "call", "calls", " given back");
    for (guint i = 0; i < report->kernel_calls->len; i++) {
        const struct kernel_calls *calls =
            &g_array_index(report->kernel_calls, struct kernel_calls, i);
        table_cells(page, NAME_COLUMNS, calls->call, (struct waits){calls->count, calls->time_ns},
                    report_events(report, ROLE_KERNEL));
        page_print(page, STYLE_PLAIN, " %10s\n", words_bytes(calls->released_bytes).text);
    }
    if (kernel->unattributed_count)
        page_paragraph(page, STYLE_PLAIN,
                       intern_printf("No stack is known for %s (%s): recording had not begun, or "
                                     "heapjam's table was full.",
                                     words_count_of(kernel->unattributed_count, "call").text,
                                     words_duration(kernel->unattributed_ns).text),
                       NO_LIMIT);
    write_call_sites(page, report, ROLE_KERNEL, top);
    write_stacks(page, report, ROLE_KERNEL, "Stacks that made system calls, by time", top);
}

static void write_allocators(struct page *page, const struct report *report)
{
    const struct allocator *first = (const struct allocator *)report->allocators->data;
    unsigned columns = NAME_COLUMNS;

    if (report->allocators->len < 2)
        return;
    const struct allocator *end = first + report->allocators->len;
    for (const struct allocator *allocator = first; allocator < end && !page->shorten; allocator++)
        columns = CLAMP(words_columns(words_escaped(allocator->label)), columns, LABEL_COLUMNS_MAX);

    heading(page, "Allocators");
    table_columns(page, columns, "allocator", "waits", "  coverage  version");
    for (const struct allocator *allocator = first; allocator < end; allocator++) {
        table_cells(page, columns, allocator->label,
                    (struct waits){allocator->count, allocator->wait_ns},
                    report_events(report, ROLE_WAITER));
        page_print(page, allocator->coverage == COVERAGE_FULL ? STYLE_PLAIN : STYLE_WARNING,
                   "  %-8s", coverage_name(allocator->coverage));
        page_print(page, STYLE_PLAIN, "  %s", words_version(allocator));
        page_end_line(page);
    }
}

static void write_size_classes(struct page *page, const struct report *report)
{
    if (report->size_classes->len)
        table_heading(page, "Waits by block size", "size", "");
    for (guint i = 0; i < report->size_classes->len; i++) {
        const struct size_range *range = &g_array_index(report->size_classes, struct size_range, i);
        table_row(page, report, words_size_range(range).text, range->count, range->wait_ns);
        page_end_line(page);
    }
}

static void write_locks(struct page *page, const struct report *report, unsigned rows)
{
    if (report->locks->len)
        table_heading(page, "Waits by lock", "lock", "       max  threads");
    for (guint i = 0; i < MIN(rows, report->locks->len); i++) {
        const struct lock *lock = &g_array_index(report->locks, struct lock, i);
        table_row(page, report, lock->name, lock->count, lock->wait_ns);
        page_print(page, STYLE_PLAIN, " %9s %8s", words_duration(lock->max_wait_ns).text,
                   words_count(lock->threads).text);
        if (report_shown_label(report, lock->allocator))
            page_print(page, STYLE_PLAIN, "   [%s]", words_escaped(lock->allocator));
        if (lock->unfinished_count)
            page_print(page, STYLE_WARNING, "   %s unfinished",
                       words_count(lock->unfinished_count).text);
        page_end_line(page);
    }
    table_end(page, report->locks->len, rows);
}

static void write_threads(struct page *page, const struct report *report, unsigned rows)
{
    g_autoptr(GArray) pools = report_thread_pools(report);

    if (pools->len)
        table_heading(page, "Waits by thread name", "name", "  threads");
    for (guint i = 0; i < MIN(rows, pools->len); i++) {
        const struct thread_group *pool = &g_array_index(pools, struct thread_group, i);
        table_row(page, report, pool->name, pool->count, pool->wait_ns);
        page_print(page, STYLE_PLAIN, " %8s\n", words_count(pool->threads).text);
    }
    table_end(page, pools->len, rows);
}

static void write_timeline(struct page *page, const struct report *report)
{
    const GArray *timeline = report->timeline;
    struct waits rows[TIMELINE_ROWS] = {0};
    guint per_row = (timeline->len + TIMELINE_ROWS - 1) / TIMELINE_ROWS;
    uint64_t row_ns = 0, start_ns = 0;
    double threads[TIMELINE_ROWS] = {0}, most = 0;

    for (guint i = 0; i < timeline->len; i++) {
        struct waits *row = &rows[i / per_row];
        saturated_add(&row->count, g_array_index(timeline, struct waits, i).count);
        saturated_add(&row->wait_ns, g_array_index(timeline, struct waits, i).wait_ns);
        saturated_add(&row_ns, i < per_row ? report->interval_ns : 0);
    }
    for (guint i = 0; i * per_row < timeline->len; i++) {
        threads[i] = timeline_threads_waiting(report, i * per_row, per_row);
        most = fmax(most, threads[i]);
    }
    if (most == 0)
        return;

    table_heading(page, "Waits over time", "from", "  threads waiting");
    for (guint i = 0; i * per_row < timeline->len; i++, saturated_add(&start_ns, row_ns)) {
        g_autofree char *bar = g_strnfill((gsize)lround(BAR_COLUMNS * threads[i] / most), '#');
        table_row(page, report, i ? words_duration(start_ns).text : "the start", rows[i].count,
                  rows[i].wait_ns);
        page_print(page, STYLE_PLAIN, " %8s%s%s\n", words_threads(threads[i]).text, *bar ? " " : "",
                   bar);
    }
}

static void write_processes(struct page *page, const struct report *report, unsigned rows)
{
    heading(page, report->processes->len == 1 ? "Process" : "Processes");
    for (guint i = 0; i < MIN(rows, report->processes->len); i++) {
        const struct process *process = &g_array_index(report->processes, struct process, i);
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "  pid %u%s%s, %s, %s:", process->pid, process->host ? " on " : "",
                        process->host ? process->host : "",
                        words_count_of(process->threads, "thread").text,
                        words_duration(process->duration_ns).text);
        for (guint j = 0; j < process->command->len; j++)
            g_string_append_printf(line, " %s", (const char *)process->command->pdata[j]);
        page_print(page, STYLE_PLAIN, "%s\n",
                   words_shortened(line->str, page->shorten ? page->columns : NO_LIMIT));
    }
    table_end(page, report->processes->len, rows);
}

void text_write(FILE *out, const struct report *report, const struct text_options *options)
{
    struct page page = page_new(options);
    unsigned top = options->top ? options->top : TOP_IN_LOG, rows = MAX(top, TABLE_ROWS);
    bool kernel_leads = report_kernel_leads(report);

    page.short_names |= out == stdout;
    write_overview(&page, report);
    write_allocators(&page, report);
    if (kernel_leads)
        write_kernel(&page, report, top);
    write_call_sites(&page, report, ROLE_WAITER, top);
    write_stacks(&page, report, ROLE_WAITER,
                 report->sort == SORT_WAIT ? "Stacks that waited, by time"
                                           : "Stacks that waited, by count",
                 top);
    write_note(&page, text_of_worst_if_not_shown(report, top));
    write_stacks(&page, report, ROLE_HOLDER,
                 "Holders: stacks that held a lock while others waited, by the waiting caused",
                 top);
    write_note(&page, text_of_handoff(report));
    write_size_classes(&page, report);
    write_locks(&page, report, rows);
    write_threads(&page, report, rows);
    write_timeline(&page, report);
    if (!kernel_leads)
        write_kernel(&page, report, top);
    write_processes(&page, report, rows);
    page_finish(&page, out);
}

const struct format_writer text_writer = {.write = text_write};
