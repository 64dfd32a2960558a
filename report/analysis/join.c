/* Adds up the reports of different times of one process. */
#include "report/analysis/analysis.h"

/* Leaves in `later` only the threads that `into` lacks, for the merge to add. */
static void keep_new_threads(const struct report *into, struct report *later)
{
    array_for_each(struct lock, lock, later->locks) {
        array_for_each(const struct lock, known, into->locks) {
            if (known->name != lock->name || known->allocator != lock->allocator)
                continue;
            lock->threads -= MIN(known->threads, lock->threads);
            lock->allocating_threads -= MIN(known->allocating_threads, lock->allocating_threads);
            break;
        }
    }
    array_for_each(struct thread_group, group, later->threads) {
        array_for_each(const struct thread_group, known, into->threads)
            if (known->name == group->name)
                group->threads -= MIN(known->threads, group->threads);
    }
}

/* The waits that were unfinished at the border are in `later`, with their whole length. */
static void drop_border(struct report *into, struct report *later)
{
    saturated_subtract(&into->totals.unfinished_count, later->totals.carried_count);
    saturated_subtract(&into->totals.unfinished_ns, later->totals.carried_ns);
    later->totals.carried_count = later->totals.carried_ns = 0;
    array_for_each(struct lock, lock, into->locks)
        lock->unfinished_count = lock->unfinished_ns = 0;
}

/* Windows have intervals of their own, which a merge would fit into each other too roughly. */
static void move_timeline(struct report *into, struct report *later)
{
    const struct process *process = report_only_process(later);
    uint64_t at = saturated_difference(process->start_realtime_ns, report_start_ns(into));
    uint64_t end_ns = saturated_sum(at, process->duration_ns);

    into->interval_ns = into->interval_ns ? into->interval_ns : later->interval_ns;
    for (guint i = 0; i < later->timeline->len; i++) {
        uint64_t next_ns = MIN(saturated_sum(at, later->interval_ns), end_ns);
        timeline_spread(into, at, next_ns, g_array_index(later->timeline, struct waits, i));
        at = next_ns;
    }
    g_array_set_size(later->timeline, 0);
    later->interval_ns = 0;
}

static void fuse_last_processes(GArray *processes)
{
    struct process *later = &g_array_index(processes, struct process, processes->len - 1);
    const struct process *earlier = later - 1;

    later->start_realtime_ns = earlier->start_realtime_ns;
    later->window_offset_ns = earlier->window_offset_ns;
    uint64_t unfinished_ns = later->totals.unfinished_ns;
    fields_add(process_fields, later, earlier);
    later->totals.unfinished_ns = unfinished_ns;
    later->totals.carried_ns = earlier->totals.carried_ns;
    g_array_remove_index(processes, processes->len - 2);
}

void report_join(struct report *into, struct report *later)
{
    const struct process *last =
        &g_array_index(into->processes, struct process, into->processes->len - 1);
    bool follows = process_end_offset_ns(last) == report_only_process(later)->window_offset_ns;

    if (follows)
        drop_border(into, later);
    keep_new_threads(into, later);
    move_timeline(into, later);
    later->kernel.start_resident_bytes = 0;
    saturated_subtract(&later->kernel.peak_resident_bytes, into->kernel.peak_resident_bytes);
    report_merge(into, later);
    report_free(later);
    if (follows)
        fuse_last_processes(into->processes);
    g_array_set_size(into->findings, 0);
    report_rank(into, into->sort);
    if (report_only_process(into))
        report_describe_process(into);
}
