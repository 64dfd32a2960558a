#include "report/analysis/verdict.h"

#include <math.h>
#include <string.h>

#include "collector/common/kernel_cost.h"
#include "report/display/figures.h"
#include "report/model/sums.h"

#define CPUS_FULL 0.9

enum {
    NEGLIGIBLE_NS = 2000000, /* less total waiting is negligible, however short the run */
    NOTICEABLE_WAIT_NS = 10000000,
    SCHEDULER_DELAY_MAX_NS = 100000000, /* a busy machine makes shorter waits by chance */
};

static const struct process *process_at(const struct report *report, guint index)
{
    return &g_array_index(report->processes, struct process, index);
}

static int by_start(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left;
    const struct process *b = *(const struct process *const *)right;
    return (a->start_realtime_ns > b->start_realtime_ns) -
           (a->start_realtime_ns < b->start_realtime_ns);
}

uint64_t report_duration_ns(const struct report *report)
{
    g_autoptr(GPtrArray) processes = g_ptr_array_new();
    uint64_t duration = 0, covered_until = 0;

    for (guint i = 0; i < report->processes->len; i++)
        g_ptr_array_add(processes, (void *)process_at(report, i));
    g_ptr_array_sort(processes, by_start);
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        uint64_t end = process->start_realtime_ns + process->duration_ns;
        if (end > covered_until) {
            saturated_add(&duration, end - MAX(covered_until, process->start_realtime_ns));
            covered_until = end;
        }
    }
    return duration;
}

static double per_wall_time(const struct report *report, uint64_t ns)
{
    uint64_t duration = report_duration_ns(report);
    return duration ? (double)ns / (double)duration : 0;
}

static uint64_t all_waiting_ns(const struct report *report)
{
    return saturated_sum(report->totals.wait_ns, report->totals.unfinished_ns);
}

double report_threads_lost(const struct report *report)
{
    return per_wall_time(report, all_waiting_ns(report));
}

double report_busy_cpus(const struct report *report)
{
    uint64_t cpu_ns = 0;
    for (guint i = 0; i < report->processes->len; i++)
        saturated_add(&cpu_ns, process_at(report, i)->cpu_ns);
    return per_wall_time(report, cpu_ns);
}

uint64_t report_kernel_cost_ns(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    struct kernel_work work = {.time_ns = kernel->time_ns,
                               .released_bytes = kernel->released_bytes,
                               .minor_faults = kernel->minor_faults,
                               .system_ns = kernel->system_ns,
                               .grown_bytes =
                                   kernel->peak_resident_bytes -
                                   MIN(kernel->start_resident_bytes, kernel->peak_resident_bytes)};

    for (guint i = 0; i < report->kernel_calls->len; i++) {
        const struct kernel_calls *calls =
            &g_array_index(report->kernel_calls, struct kernel_calls, i);
        saturated_add(&work.releases, calls->released_bytes ? calls->count : 0);
    }
    return kernel_cost_ns(&work);
}

uint64_t report_percentile_ns(const struct report *report, double fraction)
{
    uint64_t count = 0, below = 0;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        saturated_add(&count, report->histogram[i]);

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        saturated_add(&below, report->histogram[i]);
        if (below && (double)below >= fraction * (double)count)
            return MIN((histogram_start_ns(i) + histogram_start_ns(i + 1)) / 2,
                       report->totals.max_wait_ns);
    }
    return 0;
}

static enum severity severity_by_time(const struct report *report)
{
    double loss = report_threads_lost(report) / fmax(report_busy_cpus(report), 1);

    if (loss < MODERATE_LOSS || all_waiting_ns(report) < NEGLIGIBLE_NS)
        return SEVERITY_NEGLIGIBLE;
    return loss >= SEVERE_LOSS ? SEVERITY_SEVERE : SEVERITY_MODERATE;
}

/* The time of a handful of waits is up to the scheduler, unless their holders kept the lock. */
static bool has_too_few_waits(const struct report *report)
{
    const struct totals *totals = &report->totals;
    uint64_t long_ns = totals->unfinished_ns;

    for (guint i = 0; i < report->holders->len; i++)
        saturated_add(&long_ns, ((const struct stack *)report->holders->pdata[i])->long_ns);
    return severity_by_time(report) >= SEVERITY_MODERATE && totals->count < WAITS_TO_JUDGE &&
           totals->max_wait_ns < SCHEDULER_DELAY_MAX_NS && long_ns < all_waiting_ns(report) / 2;
}

enum severity report_lock_severity(const struct report *report)
{
    if (severity_by_time(report) >= SEVERITY_MODERATE)
        return has_too_few_waits(report) ? SEVERITY_UNKNOWN : severity_by_time(report);
    if (report->allocator.coverage != COVERAGE_FULL || report->totals.unfinished_count ||
        (report->totals.count && !report_duration_ns(report)))
        return SEVERITY_UNKNOWN;
    return SEVERITY_NEGLIGIBLE;
}

enum severity report_kernel_severity(const struct report *report)
{
    uint64_t cost_ns = report_kernel_cost_ns(report);
    double running_ns = (double)report_duration_ns(report) * fmax(report_busy_cpus(report), 1);

    if (running_ns > 0 && kernel_cost_matters(cost_ns, saturated_from_real(running_ns)))
        return (double)cost_ns >= SEVERE_LOSS * running_ns ? SEVERITY_SEVERE : SEVERITY_MODERATE;
    return report->kernel.measured ? SEVERITY_NEGLIGIBLE : SEVERITY_UNKNOWN;
}

enum severity report_severity(const struct report *report)
{
    enum severity locks = report_lock_severity(report), kernel = report_kernel_severity(report);

    return kernel >= SEVERITY_MODERATE ? MAX(locks, kernel) : locks;
}

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {
        [SEVERITY_UNKNOWN] = "unknown",
        [SEVERITY_NEGLIGIBLE] = "negligible",
        [SEVERITY_MODERATE] = "moderate",
        [SEVERITY_SEVERE] = "severe",
    };
    return names[severity];
}

static const char *program_of(const struct process *process)
{
    const char *program = process->command->len ? process->command->pdata[0] : "";
    return *program ? path_basename(program) : "unnamed program";
}

static void append_programs(GString *title, const struct report *report)
{
    const struct process *first = process_at(report, 0);
    bool same_program = true;

    for (guint i = 1; i < report->processes->len; i++)
        same_program &= strcmp(program_of(first), program_of(process_at(report, i))) == 0;
    g_string_append_printf(title, "%s%s (", program_of(first), same_program ? "" : " and others");
    if (report->processes->len == 1)
        g_string_append_printf(title, "pid %u), ", first->pid);
    else
        g_string_append_printf(title, "%s processes), ", words_count(report->processes->len).text);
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

const char *report_title(const struct report *report)
{
    g_autoptr(GString) title = g_string_new(NULL);
    uint64_t threads = 0;

    if (report->processes->len)
        append_programs(title, report);
    for (guint i = 0; i < report->processes->len; i++)
        threads += process_at(report, i)->threads;
    append_allocator(title, report->allocator.name, &report->allocator);
    for (guint i = 0; report->processes->len == 1 && i < report->allocators->len; i++) {
        const struct allocator *other = &g_array_index(report->allocators, struct allocator, i);
        if (other->name != report->allocator.name ||
            (report->allocator.module && other->module != report->allocator.module))
            append_allocator(g_string_append(title, " and "), other->label, other);
    }
    return intern_printf("%s, %s, %s", title->str, words_count_of(threads, "thread").text,
                         words_duration(report_duration_ns(report)).text);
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
        return intern_printf("%s for allocator locks began, and none ended.",
                             words_count_of(totals->unfinished_count, "wait").text);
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
        words_bytes(kernel->released_bytes).text, words_bytes(kernel->peak_resident_bytes).text,
        words_count_of(kernel->minor_faults, "page fault").text,
        words_duration(kernel->system_ns).text);
}

static bool cpus_were_full(const struct report *report)
{
    uint32_t cpus = report->processes->len == 1 ? process_at(report, 0)->cpus : 0;
    return cpus && report_busy_cpus(report) >= CPUS_FULL * cpus;
}

static const char *cost_of_locks(const struct report *report)
{
    double busy = report_busy_cpus(report);

    return intern_printf(
        "on average %s threads were waiting for the allocator%s",
        words_threads(report_threads_lost(report)).text,
        busy > 0 ? intern_printf(", while %s were running", words_threads(busy).text) : "");
}

static const char *cost_of_kernel(const struct report *report)
{
    double running_ns = report_busy_cpus(report) * (double)report_duration_ns(report);
    uint64_t cost_ns = report_kernel_cost_ns(report);

    return intern_printf(
        "about %s of the CPU time went on memory that the allocator gave back to "
        "the kernel and took again",
        words_percent(cost_ns, MAX(saturated_from_real(running_ns), cost_ns)).text);
}

static void append_costs(GString *text, const struct report *report)
{
    bool locks = report_lock_severity(report) >= SEVERITY_MODERATE;
    bool kernel = report_kernel_severity(report) >= SEVERITY_MODERATE;
    const char *first =
        report->findings->len ? g_array_index(report->findings, struct finding, 0).id : NULL;

    g_string_append_printf(text, "%s%s%s.", locks ? cost_of_locks(report) : "",
                           locks && kernel ? "; and " : "", kernel ? cost_of_kernel(report) : "");
    if (!first)
        g_string_append(text, " No known cause fits: read the top stacks and holders, and let "
                              "'heapjam tune' try other settings and allocators.");
    else if (first == intern_string(finding_ids[FINDING_PREEMPTED_HOLDER]))
        g_string_append(text, " That is from a shortage of CPUs, more than from the allocator.");
    else if (locks && cpus_were_full(report))
        g_string_append(text, " Every CPU was busy, so not all of the waiting can be won back.");
}

static void append_all_clear(GString *text, const struct report *report)
{
    g_string_append(
        text, report->kernel.measured
                  ? "neither the allocator's locks nor its system calls are worth your attention."
                  : "the allocator's locks are not worth your attention. Its system calls were not "
                    "measured.");
    if (report->totals.max_wait_ns >= NOTICEABLE_WAIT_NS)
        g_string_append_printf(text, " Only latency may suffer: the longest wait took %s.",
                               words_duration(report->totals.max_wait_ns).text);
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

    if (severity >= SEVERITY_MODERATE)
        append_costs(text, report);
    else if (severity == SEVERITY_NEGLIGIBLE)
        append_all_clear(text, report);
    else if (has_too_few_waits(report))
        g_string_append(text, "there were too few waits to judge, and a busy machine makes such "
                              "waits by chance. Trace a longer run.");
    else
        g_string_append(text, "what was not seen in full may matter.");
    return intern_string(text->str);
}

static bool is_running(const struct process *process)
{
    return process->ending == PROCESS_RUNNING;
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
        count += applies(process_at(report, i));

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
            caveats, (void *)intern_printf("Unfinished, and so without a stack: %s, of %s or more.",
                                           words_count_of(totals->unfinished_count, "wait").text,
                                           words_duration(totals->unfinished_ns).text));
    if (totals->unattributed_count)
        g_ptr_array_add(
            caveats,
            (void *)intern_printf(
                "Counted with no stack, because the table was full: %s (%s), %s. A smaller "
                "HEAPJAM_DEPTH makes room.",
                words_count_of(totals->unattributed_count, "wait").text,
                words_percent(totals->unattributed_count, totals->count).text,
                words_duration(totals->unattributed_ns).text));
    if (totals->sampled_count)
        g_ptr_array_add(caveats, (void *)intern_printf(
                                     "Holders are estimated for %s of the waits, which came "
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

const char *coverage_name(enum coverage coverage)
{
    static const char *const names[] = {
        [COVERAGE_NONE] = "none",
        [COVERAGE_PARTIAL] = "partial",
        [COVERAGE_FULL] = "full",
    };
    return names[coverage];
}
