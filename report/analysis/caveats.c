#include "report/analysis/caveats.h"

#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/model/span.h"

static bool is_running(const struct process *process)
{
    return process->ending == PROCESS_RUNNING && !process->window_offset_ns;
}

static bool ended_abruptly(const struct process *process)
{
    return process->ending == PROCESS_ENDED_ABRUPTLY && !process->exits_unseen;
}

static bool ended_unseen(const struct process *process)
{
    return process->ending == PROCESS_ENDED_ABRUPTLY && process->exits_unseen;
}

static void add_ending_caveat(GPtrArray *caveats, const struct report *report,
                              bool (*applies)(const struct process *), const char *meaning)
{
    guint count = 0;
    for (guint i = 0; i < report->processes->len; i++)
        count += applies(report_process_at(report, i));

    if (count && report->processes->len == 1)
        g_ptr_array_add(caveats, (void *)intern_printf("The process %s.", meaning));
    else if (count)
        g_ptr_array_add(caveats, (void *)intern_printf("%u of the processes %s.", count, meaning));
}

GPtrArray *report_caveats(const struct report *report)
{
    const struct totals *totals = &report->totals;
    const struct allocator *allocator = &report->allocator;
    GPtrArray *caveats = g_ptr_array_new();

    if (allocator->coverage != COVERAGE_FULL)
        g_ptr_array_add(caveats,
                        (void *)intern_printf(
                            "Coverage is %s: %s", coverage_name(allocator->coverage),
                            allocator->note ? allocator->note : "waits may have gone unseen."));
    if (totals->unfinished_count)
        g_ptr_array_add(
            caveats,
            (void *)intern_printf(
                "Unfinished: %s had not ended, after %s in total. Such waits have no stack.",
                words_count_of(totals->unfinished_count, "wait").text,
                words_duration(totals->unfinished_ns).text));
    if (totals->carried_ns >= MAX(report_waiting_ns(report) / 100, NOTICEABLE_WAIT_NS))
        g_ptr_array_add(
            caveats, (void *)intern_printf("%s began before this window. The times shown include "
                                           "that earlier part (%s), but the verdict does not.",
                                           words_count_of(totals->carried_count, "wait").text,
                                           words_duration(totals->carried_ns).text));
    if (report_census(report).overlaps)
        g_ptr_array_add(caveats,
                        (void *)intern_string("Some waits are counted twice: this merges reports "
                                              "of one process that overlap in time. "
                                              "Merge again from the single reports, with only its "
                                              "latest snapshot or only its windows."));
    if (totals->unattributed_count)
        g_ptr_array_add(
            caveats,
            (void *)intern_printf(
                "Counted with no stack, because heapjam's table was full: %s (%s), %s. A smaller "
                "HEAPJAM_DEPTH makes room.",
                words_count_of(totals->unattributed_count, "wait").text,
                words_percent(totals->unattributed_count, totals->count).text,
                words_duration(totals->unattributed_ns).text));
    if (totals->sampled_count)
        g_ptr_array_add(caveats, (void *)intern_printf(
                                     "Lock holders are estimated for %s of the waits, which came "
                                     "very fast. " VARIABLE_EXACT "=1 measures them all.",
                                     words_percent(totals->sampled_count, totals->count).text));
    add_ending_caveat(caveats, report, is_running, "had not ended, and may still be running");
    add_ending_caveat(caveats, report, ended_abruptly,
                      "ended abruptly (killed or crashed, or by a raw system call), some time "
                      "after the last wait");
    add_ending_caveat(caveats, report, ended_unseen,
                      "ended some time after the last wait; a Go program leaves no record of how");
    g_ptr_array_extend(caveats, report->remarks, NULL, NULL);
    return caveats;
}
