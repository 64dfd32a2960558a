#include "report/model/span.h"

#include "report/model/sums.h"

enum {
    /* A tool that holds JSON's numbers as doubles, such as jq, rounds a start by less than this. */
    START_TOLERANCE_NS = 2000
};

static uint64_t origin_ns(const struct process *process)
{
    return saturated_difference(process->start_realtime_ns, process->window_offset_ns);
}

bool process_is_same(const struct process *one, const struct process *other)
{
    uint64_t a = origin_ns(one), b = origin_ns(other);
    return a && b && one->pid == other->pid && one->host == other->host &&
           MAX(a, b) - MIN(a, b) < START_TOLERANCE_NS;
}

uint64_t process_end_offset_ns(const struct process *process)
{
    return saturated_sum(process->window_offset_ns, process->duration_ns);
}

struct process *report_only_process(const struct report *report)
{
    return report->processes->len == 1 ? (void *)report->processes->data : NULL;
}

bool reports_are_of_one_process(const struct report *one, const struct report *other)
{
    return report_only_process(one) && report_only_process(other) &&
           process_is_same(report_only_process(one), report_only_process(other));
}

bool report_is_window(const struct report *report)
{
    for (guint i = 0; i < report->processes->len; i++)
        if (!report_process_at(report, i)->window_offset_ns)
            return false;
    return report->processes->len;
}

uint64_t report_start_ns(const struct report *report)
{
    uint64_t earliest = 0;
    for (guint i = 0; i < report->processes->len; i++) {
        uint64_t start = report_process_at(report, i)->start_realtime_ns;
        if (start && (!earliest || start < earliest))
            earliest = start;
    }
    return earliest;
}

uint64_t report_end_ns(const struct report *report)
{
    uint64_t latest = 0;
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = report_process_at(report, i);
        if (process->start_realtime_ns)
            keep_max(&latest, saturated_sum(process->start_realtime_ns, process->duration_ns));
    }
    return latest;
}

uint64_t report_waiting_ns(const struct report *report)
{
    const struct totals *totals = &report->totals;
    return saturated_difference(saturated_sum(totals->wait_ns, totals->unfinished_ns),
                                totals->carried_ns);
}

static int by_process_and_start(const void *left, const void *right)
{
    const struct process *a = left, *b = right;

    if (a->host != b->host)
        return g_strcmp0(a->host, b->host);
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->start_realtime_ns > b->start_realtime_ns) -
           (a->start_realtime_ns < b->start_realtime_ns);
}

struct process_census report_census(const struct report *report)
{
    guint count = report->processes->len;
    g_autoptr(GArray) sorted = g_array_sized_new(FALSE, FALSE, sizeof(struct process), count);
    struct process_census census = {0};
    uint64_t covered_ns = 0;
    uint32_t threads = 0;

    g_array_append_vals(sorted, report->processes->data, count);
    g_array_sort(sorted, by_process_and_start);
    for (guint i = 0; i < count; i++) {
        const struct process *process = &g_array_index(sorted, struct process, i);
        if (!i || !process_is_same(process - 1, process)) {
            census.processes++;
            covered_ns = threads = 0;
        }
        census.overlaps |= process->window_offset_ns < covered_ns;
        census.threads += saturated_difference(process->threads, threads);
        threads = MAX(threads, process->threads);
        keep_max(&covered_ns, process_end_offset_ns(process));
    }
    return census;
}
