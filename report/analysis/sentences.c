/* The sentences at the head of a report. */
#include "report/analysis/analysis.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "report/display/display.h"

#define PHASE_BY_CLOCK_NS UINT64_C(600000000000)

enum {
    ROUGH_POINTS = 2, /* a share that may be off by this much says so */
    ROUGH_DIVISOR = 5,
    IDLE_DIVISOR = 10,
    ALLOCATORS_NAMED = 3,
    PROGRAMS_NAMED = 2,
};

static void append_programs(GString *title, const struct report *report, guint count)
{
    const struct process *first = report_process_at(report, 0);
    g_autoptr(GArray) programs = parts_ranked(report, true);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    array_for_each(const struct part, program, programs)
        g_ptr_array_add(names, (void *)process_name(program->first));
    g_string_append_printf(title, "%s (",
                           names->len == 1 && *process_program(first)
                               ? process_program(first)
                               : words_list(names, PROGRAMS_NAMED));
    if (count == 1)
        g_string_append_printf(title, "pid %u), ", first->pid);
    else
        g_string_append_printf(title, "%s processes), ", words_count(count).text);
}

static void append_allocator(GString *title, const char *name, const struct allocator *allocator)
{
    g_string_append(title, name);
    if (allocator_is_unknown(allocator))
        g_string_append(title, " allocator");
    if (allocator->version &&
        name == allocator->name) /* without a suffix such as a commit's hash */
        g_string_append_printf(title, " %.*s", (int)strcspn(allocator->version, "-"),
                               allocator->version);
}

static const char *time_of_day(uint64_t realtime_ns)
{
    time_t seconds = (time_t)(realtime_ns / SECOND);
    struct tm local;
    char text[64] = "";

    if (localtime_r(&seconds, &local))
        strftime(text, sizeof text, "%F %T %Z", &local);
    return intern_or_empty(text);
}

const char *report_title(const struct report *report)
{
    g_autoptr(GString) title = g_string_new(NULL);
    struct process_count count = report_count_processes(report);

    if (count.processes)
        append_programs(title, report, count.processes);
    append_allocator(title, report->allocator.name, &report->allocator);
    for (guint i = 0; count.processes == 1 && i < report->allocators->len; i++) {
        const struct allocator *other = &g_array_index(report->allocators, struct allocator, i);
        if (other->name != report->allocator.name ||
            (report->allocator.module && other->module != report->allocator.module))
            append_allocator(g_string_append(title, " and "), other->label, other);
    }
    g_string_append_printf(title, ", %s, ", words_count_of(count.threads, "thread").text);
    if (!report_is_window(report))
        return intern_printf("%s%s", title->str, words_duration(report_duration_ns(report)).text);
    return intern_printf(
        "%s%s of %s from %s", title->str, report->processes->len == 1 ? "a window" : "windows",
        words_duration(report_duration_ns(report)).text, time_of_day(report_start_ns(report)));
}

const char *report_headline(const struct report *report)
{
    const struct totals *totals = &report->totals;

    /* The verdict then says how many were waiting. */
    if (totals->count && report_lock_severity(report) >= SEVERITY_MODERATE)
        return intern_printf("%s for allocator locks took %s.",
                             words_count_of(totals->count, "wait").text,
                             words_duration(totals->wait_ns).text);
    if (totals->count)
        return intern_printf("%s for allocator locks took %s: on average %s threads were waiting.",
                             words_count_of(totals->count, "wait").text,
                             words_duration(totals->wait_ns).text,
                             words_threads(report_threads_lost(report)).text);
    if (totals->unfinished_count)
        return intern_printf("%s for allocator locks %s, and none ended.",
                             words_count_of(totals->unfinished_count, "wait").text,
                             totals->carried_count ? "went on" : "began");
    if (report->allocator.coverage == COVERAGE_FULL)
        return intern_string("No waits for allocator locks.");
    return intern_string(report->allocator.coverage == COVERAGE_NONE
                             ? "Waits for this allocator's locks could not be seen."
                             : "Some kinds of wait could not be seen, and the rest did not occur.");
}

const char *report_kernel_headline(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;

    if (!kernel->count)
        return NULL;
    return intern_printf(
        "The allocator's %s took %s and gave back %s. With at most %s resident, there were %s and "
        "%s of system time.",
        words_count_of(kernel->count, "system call").text, words_duration(kernel->time_ns).text,
        words_bytes(kernel->returned_bytes).text, words_bytes(kernel->peak_resident_bytes).text,
        words_count_of(kernel->minor_faults, "page fault").text,
        words_duration(kernel->system_ns).text);
}

static bool cpus_were_full(const struct report *report)
{
    uint32_t cpus = report->processes->len == 1 ? report_process_at(report, 0)->cpus : 0;
    return cpus && report_busy_cpus(report) >= CPUS_FULL * cpus;
}

/* A severe part speaks for a report that is less than severe as a whole. */
static const char *cost_of_locks(const struct report *report)
{
    bool is_severe =
        report_severity_of_loss(report, report_threads_lost(report)) == SEVERITY_SEVERE;
    struct part part = is_severe ? (struct part){0} : report_severe_part(report, PART_LOCK_LOSS);
    double busy = report_busy_cpus(report);

    if (part.count)
        return intern_printf(
            "in %s, on average %s threads were waiting for the allocator (%s over the whole run)",
            part_name(&part), words_threads(part_measure(&part, PART_THREADS_LOST)).text,
            words_threads(report_threads_lost(report)).text);
    return intern_printf(
        "on average %s threads were waiting for the allocator%s",
        words_threads(report_threads_lost(report)).text,
        busy > 0 ? intern_printf(", while %s were running", words_threads(busy).text) : "");
}

/* "about 12% of the CPU time", or if the error is at least `rough_ns`, "roughly 12% of the CPU time
 * (+/-4 points, from 30 samples)". */
static const char *sampled_share(const struct report *report, struct cpu_cost cost, uint64_t ns,
                                 uint64_t rough_ns)
{
    const char *share = intern_printf("%s of the CPU time", words_percent(ns, cost.base_ns).text);
    long points = lround(100 * (double)cost.error_ns / (double)cost.base_ns);
    bool is_bound = !g_ascii_isdigit(*share);

    if (points < ROUGH_POINTS || cost.error_ns < rough_ns || !cpu_has_figures(&report->cpu))
        return is_bound ? share : intern_printf("about %s", share);
    return intern_printf("%s%s (+/-%ld points, from %s)", is_bound ? "" : "roughly ", share, points,
                         words_count_of(report->cpu.samples, "sample").text);
}

/* For the verdict, which is brief unless the error is a large part of the share. */
static const char *whole_share(const struct report *report, struct cpu_cost cost)
{
    return sampled_share(report, cost, cost.all_ns, cost.all_ns / ROUGH_DIVISOR);
}

const char *report_kernel_share(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);

    if (!report->kernel.measured && (!report->kernel.count || !report->kernel.minor_faults))
        return intern_string("not measured");
    if (!cost.kernel_ns)
        return intern_printf("no cost %s", report->kernel.measured
                                               ? "from memory that was given back"
                                               : "in the calls that were measured");
    return intern_printf("%s%s of the CPU time, on %s given back and taken again",
                         report->kernel.measured ? "" : "at least ",
                         words_percent(cost.kernel_ns, cost.base_ns).text,
                         words_bytes(report->kernel.returned_bytes).text);
}

const char *report_own_share(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);

    if (!report->cpu.measured && !report->cpu.samples)
        return intern_string("not measured");
    if (!report->cpu.samples && cost.error_ns > cost.base_ns / 2)
        return intern_string("too little CPU time for a sample");
    return intern_printf(
        "%s%s%s", report->cpu.measured ? "" : "of what was measured, ",
        sampled_share(report, cost, cost.own_ns, 0),
        report_own_work_is_in_kernel(report) ? ", mostly in system calls and page faults" : "");
}

static const char *cost_of_cpu(const struct report *report)
{
    struct part part;
    struct cpu_cost cost = report_worst_cpu_cost(report, &part);

    if (part.count)
        return intern_printf("in %s, the allocator used %s", part_name(&part),
                             whole_share(report, cost));
    return intern_printf("the allocator used %s%s", whole_share(report, cost),
                         cost.base_ns < report_duration_ns(report) / IDLE_DIVISOR
                             ? ", in a program that was mostly idle"
                             : "");
}

static uint64_t part_cpu_cost_ns(const struct part *part)
{
    return part->totals.cpu_cost_ns;
}

/* Names the program with most of a cost, if the report has several. */
static void append_owner(GString *text, const struct report *report,
                         uint64_t (*cost_ns)(const struct part *), const char *cost)
{
    g_autoptr(GArray) programs = parts_ranked(report, true);
    const struct part *most = NULL;
    uint64_t all_ns = 0;

    array_for_each(const struct part, program, programs) {
        saturated_add(&all_ns, cost_ns(program));
        most = !most || cost_ns(program) > cost_ns(most) ? program : most;
    }
    if (most && programs->len > 1 && all_ns)
        g_string_append_printf(text, " Of %s, %s was in %s.", cost,
                               words_percent(cost_ns(most), all_ns).text,
                               process_name(most->first));
}

/* It names only the costs that earn the verdict's word, so that a figure always has the same one.
 */
static void append_costs(GString *text, const struct report *report)
{
    bool locks = report_lock_severity(report) == report_severity(report);
    bool cpu = report_cpu_severity(report) == report_severity(report);
    const struct process *only = report_only_process(report);
    const char *first =
        report->findings->len ? g_array_index(report->findings, struct finding, 0).id : NULL;

    g_string_append_printf(text, "%s%s%s.", locks ? cost_of_locks(report) : "",
                           locks && cpu ? "; and " : "", cpu ? cost_of_cpu(report) : "");
    if (report_lock_severity(report) >= SEVERITY_MODERATE)
        append_owner(text, report, part_waiting_ns, "the waiting");
    if (report_cpu_severity(report) >= SEVERITY_MODERATE)
        append_owner(text, report, part_cpu_cost_ns, "the allocator's CPU time");
    if (report_stuck_lock(report))
        g_string_append_printf(text,
                               " The lock %s is stuck: a thread waited for it the whole "
                               "time. A debugger can show who holds it.",
                               report_stuck_lock(report)->name);
    else if (locks && first == intern_string(finding_ids[FINDING_PREEMPTED_HOLDER]))
        g_string_append(text,
                        " The waits are from a shortage of CPUs, more than from the allocator.");
    else if (only && only->throttled_periods)
        g_string_append_printf(text, " The process was throttled by its CPU limit of %g.",
                               only->cpu_quota / 1e3);
    else if (locks && cpus_were_full(report))
        g_string_append(
            text, " Every CPU was busy, so ending the waits would save only part of that time.");
}

/* A clause on the CPU time that was not measured, or NULL if it all was. */
static const char *unmeasured_costs(const struct report *report)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    const char *own = "the allocator's own work";

    array_for_each(const struct allocator, each, report->allocators)
        if (!each->sampled)
            g_ptr_array_add(labels, (void *)each->label);
    if (labels->len && labels->len < report->allocators->len)
        own = intern_printf("the own work of %s", words_list(labels, ALLOCATORS_NAMED));
    if (report->kernel.measured)
        return report->cpu.measured ? NULL : intern_printf("%s was not measured", own);
    return report->cpu.measured ? "the allocator's system calls were not measured"
                                : intern_printf("%s and its system calls were not measured", own);
}

static void append_all_clear(GString *text, const struct report *report, bool has_phase)
{
    struct cpu_cost cost = report_cpu_cost(report);
    bool is_short = cost.base_ns / 100 * MODERATE_CPU_PERCENT < NEGLIGIBLE_CPU_NS;

    g_string_append(
        text, has_phase  ? "on average the allocator's locks cost little, but not all the time."
              : is_short ? "the allocator cost some milliseconds at most."
                         : "the allocator is not worth your attention.");
    if (is_short)
        g_string_append_printf(text, " With %s of CPU time, the run is too short for a share.",
                               words_duration(cost.base_ns).text);
    else
        g_string_append_printf(text, " It used %s.", whole_share(report, cost));
    if (!has_phase && report->totals.max_wait_ns >= NOTICEABLE_WAIT_NS)
        g_string_append_printf(text, " Only latency may suffer: the longest wait took %s.",
                               words_duration(report->totals.max_wait_ns).text);
    else if (report->cpu.max_ns >= NOTICEABLE_WAIT_NS)
        g_string_append_printf(text, " Latency may suffer: the longest call took %s.",
                               words_duration(report->cpu.max_ns).text);
}

/* Late in a long run, the time of day is easier to match with other records. */
static void append_phase(GString *text, const struct report *report, struct phase phase)
{
    bool by_clock = report_start_ns(report) && phase.start_ns >= PHASE_BY_CLOCK_NS;

    g_string_append_printf(text, " The worst phase was %s: %s threads were waiting for %s, ",
                           severity_name(report_severity_of_loss(report, phase.threads_lost)),
                           words_threads(phase.threads_lost).text,
                           words_duration(phase.duration_ns).text);
    if (by_clock)
        g_string_append_printf(text, "from %s.",
                               time_of_day(report_start_ns(report) + phase.start_ns));
    else if (phase.start_ns)
        g_string_append_printf(text, "from %s after the start.",
                               words_duration(phase.start_ns).text);
    else
        g_string_append(text, "from the start.");
}

const char *report_verdict(const struct report *report)
{
    static const char *const words[] = {
        [SEVERITY_UNKNOWN] = "Inconclusive: ",
        [SEVERITY_NEGLIGIBLE] = "Negligible: ",
        [SEVERITY_MODERATE] = "Moderate: ",
        [SEVERITY_SEVERE] = "Severe: ",
    };
    enum severity severity = report_severity(report);
    g_autoptr(GString) text = g_string_new(words[severity]);
    struct phase phase = report_worst_phase(report);
    const char *unmeasured = unmeasured_costs(report);

    if (severity >= SEVERITY_MODERATE)
        append_costs(text, report);
    else if (severity == SEVERITY_NEGLIGIBLE && unmeasured)
        g_string_append(text, "what this older file shows costs little.");
    else if (severity == SEVERITY_NEGLIGIBLE)
        append_all_clear(text, report, phase.duration_ns);
    else if (report_lock_severity(report) == SEVERITY_NEGLIGIBLE)
        g_string_append(text, "what was seen costs little, but the rest may matter.");
    else if (report_has_too_few_waits(report))
        g_string_append(text, "there were too few waits to judge, and a busy machine makes such "
                              "waits by chance. Trace a longer run.");
    else
        g_string_append(text, "not every wait could be measured, and the rest may matter.");
    if (unmeasured)
        g_string_append_printf(g_string_truncate(text, text->len - 1), "; %s.", unmeasured);
    if (phase.duration_ns)
        append_phase(text, report, phase);
    return intern_string(text->str);
}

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
    array_for_each(const struct process, process, report->processes)
        count += applies(process);

    if (count && report->processes->len == 1)
        strings_add(caveats, "The process %s.", meaning);
    else if (count)
        strings_add(caveats, "%u of the processes %s.", count, meaning);
}

GPtrArray *report_caveats(const struct report *report)
{
    const struct totals *totals = &report->totals;
    const struct allocator *allocator = &report->allocator;
    GPtrArray *caveats = g_ptr_array_new();

    if (allocator->coverage != COVERAGE_FULL)
        strings_add(caveats, "Coverage is %s: %s", coverage_name(allocator->coverage),
                    allocator->note ? allocator->note : "waits may have gone unseen.");
    else if (!report->cpu.measured && allocator->note)
        strings_add(caveats, "%s", allocator->note);
    if (totals->unfinished_count)
        strings_add(caveats,
                    "Unfinished: %s had not ended, after %s in total. Such waits have no stack.",
                    words_count_of(totals->unfinished_count, "wait").text,
                    words_duration(totals->unfinished_ns).text);
    if (totals->carried_ns >= MAX(report_waiting_ns(report) / 100, NOTICEABLE_WAIT_NS))
        strings_add(caveats,
                    "%s began before this window. The times shown include "
                    "that earlier part (%s), but the verdict does not.",
                    words_count_of(totals->carried_count, "wait").text,
                    words_duration(totals->carried_ns).text);
    if (report_count_processes(report).overlaps)
        strings_add(caveats, "Some waits are counted twice: this merges reports of one process "
                             "that overlap in time. Merge again from the single reports, with only "
                             "its latest snapshot or only its windows.");
    if (totals->unattributed_count)
        strings_add(caveats,
                    "Counted with no stack, because heapjam's table was full: %s (%s), %s. A "
                    "smaller HEAPJAM_DEPTH makes room.",
                    words_count_of(totals->unattributed_count, "wait").text,
                    words_percent(totals->unattributed_count, totals->count).text,
                    words_duration(totals->unattributed_ns).text);
    if (totals->sampled_count)
        strings_add(caveats,
                    "Lock holders are estimated for %s of the waits, which came "
                    "very fast. " VARIABLE_EXACT "=1 measures them all.",
                    words_percent(totals->sampled_count, totals->count).text);
    add_ending_caveat(caveats, report, is_running, "had not ended, and may still be running");
    add_ending_caveat(caveats, report, ended_abruptly,
                      "ended abruptly (killed or crashed, or by a raw system call), some time "
                      "after the last wait");
    add_ending_caveat(caveats, report, ended_unseen,
                      "ended some time after the last wait; a Go program leaves no record of how");
    g_ptr_array_extend(caveats, report->remarks, NULL, NULL);
    return caveats;
}
