#include "report/model/timeline.h"

#include "report/model/sums.h"

enum {
    TIMELINE_INTERVALS_MAX = 128
};

static void interval_add(struct waits *into, struct waits from)
{
    saturated_add(&into->count, from.count);
    saturated_add(&into->wait_ns, from.wait_ns);
}

static void timeline_widen(struct report *report)
{
    GArray *timeline = report->timeline;
    for (guint i = 1; i < timeline->len; i++) {
        struct waits moved = g_array_index(timeline, struct waits, i);
        g_array_index(timeline, struct waits, i) = (struct waits){0};
        interval_add(&g_array_index(timeline, struct waits, i / 2), moved);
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
    interval_add(&g_array_index(report->timeline, struct waits, index), waits);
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
    for (guint i = 0; i < report->processes->len; i++)
        start = MIN(start, g_array_index(report->processes, struct process, i).start_realtime_ns);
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
