/* A report's waits over time, in a bounded number of equal intervals. */
#include "report/model/model.h"

enum {
    TIMELINE_INTERVALS_MAX = 128
};

static void timeline_widen(struct report *report)
{
    GArray *timeline = report->timeline;
    for (guint i = 1; i < timeline->len; i++) {
        struct waits moved = g_array_index(timeline, struct waits, i);
        g_array_index(timeline, struct waits, i) = (struct waits){0};
        waits_add(&g_array_index(timeline, struct waits, i / 2), moved);
    }
    g_array_set_size(timeline, (timeline->len + 1) / 2);
    report->interval_ns *= 2;
}

void timeline_add(struct report *report, uint64_t moment_ns, struct waits waits)
{
    while (moment_ns / report->interval_ns >= TIMELINE_INTERVALS_MAX)
        timeline_widen(report);
    guint index = (guint)(moment_ns / report->interval_ns);
    if (index >= report->timeline->len)
        g_array_set_size(report->timeline, index + 1);
    waits_add(&g_array_index(report->timeline, struct waits, index), waits);
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    return (uint64_t)((unsigned __int128)amount * part / whole);
}

void timeline_spread(struct report *report, uint64_t start_ns, uint64_t end_ns, struct waits waits)
{
    end_ns = MAX(end_ns, start_ns + 1);
    timeline_add(report, end_ns - 1, (struct waits){0});
    for (uint64_t at = start_ns; at < end_ns;) {
        uint64_t part_ns = MIN(report->interval_ns - at % report->interval_ns, end_ns - at);
        struct waits part = {share_of(waits.count, part_ns, end_ns - at),
                             share_of(waits.wait_ns, part_ns, end_ns - at)};
        timeline_add(report, at, part);
        waits.count -= part.count;
        waits.wait_ns -= part.wait_ns;
        at += part_ns;
    }
}

static uint64_t earliest_start_ns(const struct report *report)
{
    uint64_t start = INT64_MAX;
    array_for_each(const struct process, process, report->processes)
        start = MIN(start, process->start_realtime_ns);
    return start;
}

/* Each old interval is added to the new one that contains its midpoint. */
static void add_intervals(struct report *into, const GArray *timeline, uint64_t interval_ns,
                          uint64_t delay_ns)
{
    uint64_t moment = saturated_sum(delay_ns, interval_ns / 2);
    for (guint i = 0; i < timeline->len; i++, saturated_add(&moment, interval_ns))
        timeline_add(into, moment, g_array_index(timeline, struct waits, i));
}

void timeline_merge(struct report *into, const struct report *from)
{
    uint64_t own_start = earliest_start_ns(into), other_start = earliest_start_ns(from);
    uint64_t start = MIN(own_start, other_start), own_interval_ns = into->interval_ns;
    g_autoptr(GArray) own = g_array_copy(into->timeline);

    g_array_set_size(into->timeline, 0);
    into->interval_ns = MAX(own_interval_ns, from->interval_ns);
    add_intervals(into, own, own_interval_ns, own_start - start);
    add_intervals(into, from->timeline, from->interval_ns, other_start - start);
}

double timeline_length_ns(const struct report *report)
{
    const struct process *only = report_only_process(report);

    if (only)
        return (double)only->duration_ns;
    if (report_start_ns(report))
        return (double)(report_end_ns(report) - report_start_ns(report));
    return (double)report->timeline->len * (double)report->interval_ns;
}

double timeline_threads_waiting(const struct report *report, guint first, guint count)
{
    double interval_ns = (double)report->interval_ns, wait_ns = 0;
    double left_ns = timeline_length_ns(report) - first * interval_ns;

    count = MIN(count, report->timeline->len - first);
    for (guint i = first; i < first + count; i++)
        wait_ns += (double)g_array_index(report->timeline, struct waits, i).wait_ns;
    /* A merge may have moved an interval to just beyond the end. */
    double span_ns = left_ns > 0 ? MIN(count * interval_ns, left_ns) : count * interval_ns;
    return span_ns > 0 ? wait_ns / span_ns : 0;
}
