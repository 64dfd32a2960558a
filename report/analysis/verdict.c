/* How severe a report's costs are, on average and at their worst. */
#include "report/analysis/analysis.h"

#include <math.h>

/* Times the average: for an interval to lengthen a phase, and for a phase to be worth naming. */
#define MEMBER_FACTOR 2
#define PHASE_FACTOR 3

enum {
    PHASE_MIN_NS = 100000000, /* anything shorter is a burst */
};

struct stretch {
    guint first;
    guint bad_intervals;
    double wait_ns, duration_ns;
};

struct search {
    double threshold; /* threads lost */
    double interval_ns, threads;
};

static double excess_ns(const struct search *search, const struct stretch *stretch)
{
    return stretch->wait_ns - search->threshold * stretch->duration_ns;
}

/* A burst can fill an interval that is far longer than itself, or parts of two. But it must have
 * outlasted the intervals between those, and no more threads can wait than there are. */
static bool has_lasted(const struct search *search, const struct stretch *stretch)
{
    return ((double)stretch->bad_intervals - 2) * search->interval_ns >= PHASE_MIN_NS ||
           (stretch->wait_ns / search->threads >= PHASE_MIN_NS &&
            stretch->duration_ns >= PHASE_MIN_NS);
}

/* The stretch in which far more threads waited than the report's `average`, and at least `least`.
 * The worst is the stretch with the most waiting above the threshold (Kadane's method). */
static struct phase phase_find(const struct report *report, double average, double least)
{
    struct search search = {.threshold = fmax(MEMBER_FACTOR * average, least),
                            .interval_ns = (double)report->interval_ns,
                            .threads = fmax((double)report_count_processes(report).threads, 1)};
    struct stretch current = {0}, worst = {0};
    double end_ns = timeline_length_ns(report);

    for (guint i = 0; i < report->timeline->len && i * search.interval_ns < end_ns; i++) {
        struct stretch interval = {
            .wait_ns = (double)g_array_index(report->timeline, struct waits, i).wait_ns,
            .duration_ns = fmin(search.interval_ns, end_ns - i * search.interval_ns)};
        bool is_bad = excess_ns(&search, &interval) > 0;

        if (excess_ns(&search, &current) <= 0)
            current = (struct stretch){.first = i};
        current.bad_intervals += is_bad;
        current.wait_ns += interval.wait_ns;
        current.duration_ns += interval.duration_ns;
        if (is_bad && excess_ns(&search, &current) > excess_ns(&search, &worst) &&
            has_lasted(&search, &current))
            worst = current;
    }
    if (!worst.bad_intervals || worst.wait_ns < PHASE_FACTOR * average * worst.duration_ns)
        return (struct phase){0};
    return (struct phase){.start_ns = saturated_from_real(worst.first * search.interval_ns),
                          .duration_ns = saturated_from_real(worst.duration_ns),
                          .threads_lost = worst.wait_ns / worst.duration_ns};
}

enum {
    NEGLIGIBLE_NS = 2000000, /* less total waiting is negligible, however short the run */
    PART_PERCENT = 2,        /* of the CPU time, for a part of a cost that matters to matter too */
};

uint64_t report_duration_ns(const struct report *report)
{
    g_autoptr(GPtrArray) processes = report_process_list(report);
    return part_of((struct process *const *)processes->pdata, processes->len).duration_ns;
}

double report_per_wall_time(const struct report *report, uint64_t ns)
{
    uint64_t duration = report_duration_ns(report);
    return duration ? (double)ns / (double)duration : 0;
}

double report_threads_lost(const struct report *report)
{
    return report_per_wall_time(report, report_waiting_ns(report));
}

uint64_t report_cpu_ns(const struct report *report)
{
    uint64_t cpu_ns = 0;

    array_for_each(const struct process, process, report->processes)
        saturated_add(&cpu_ns, process->cpu_ns);
    return cpu_ns;
}

double report_busy_cpus(const struct report *report)
{
    return report_per_wall_time(report, report_cpu_ns(report));
}

uint64_t report_kernel_cost_ns(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    struct kernel_work work = {.time_ns = kernel->time_ns,
                               .returned_bytes = kernel->returned_bytes,
                               .minor_faults = kernel->minor_faults,
                               .system_ns = kernel->system_ns,
                               .page_bytes = kernel->page_bytes,
                               .grown_bytes =
                                   kernel->peak_resident_bytes -
                                   MIN(kernel->start_resident_bytes, kernel->peak_resident_bytes)};

    array_for_each(const struct kernel_calls, calls, report->kernel.calls)
        saturated_add(&work.returning_calls, calls->returned_bytes ? calls->count : 0);
    return MIN(kernel_cost_ns(&work), INT64_MAX);
}

struct cpu_cost report_cpu_cost(const struct report *report)
{
    const struct cpu_totals *cpu = &report->cpu;
    struct cpu_cost cost = {.kernel_ns = report_kernel_cost_ns(report)};

    cost.all_ns = MIN(cpu_cost_ns(cost.kernel_ns, cpu->time_ns, cpu->system_ns), INT64_MAX);
    cost.own_ns = saturated_difference(cost.all_ns, saturated_sum(cost.kernel_ns, cpu->locking_ns));
    cost.base_ns = cpu_base_ns(cost.all_ns, report_cpu_ns(report), report_duration_ns(report));
    /* A tick falls inside or outside by chance. One more of each is for shares near 0 and 1. */
    double period_ns =
        cpu->samples ? fmax((double)cpu->time_ns / (double)cpu->samples, 1) : USUAL_TICK_NS;
    double inside = (double)cpu->samples + 1;
    double outside = (double)saturated_difference(cost.base_ns, cpu->time_ns) / period_ns + 1;
    cost.error_ns =
        MIN(saturated_from_real(2 * period_ns * sqrt(inside * outside / (inside + outside))),
            cost.base_ns);
    return cost;
}

uint64_t report_percentile_ns(const struct report *report, double fraction)
{
    uint64_t count = 0, below = 0;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        saturated_add(&count, report->totals.histogram[i]);

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        saturated_add(&below, report->totals.histogram[i]);
        if (below && (double)below >= fraction * (double)count)
            return MIN((histogram_start_ns(i) + histogram_start_ns(i + 1)) / 2,
                       report->totals.max_wait_ns);
    }
    return 0;
}

enum severity report_severity_of_loss(const struct report *report, double threads_lost)
{
    double loss = threads_lost / fmax(report_busy_cpus(report), 1);

    if (loss < MODERATE_LOSS)
        return SEVERITY_NEGLIGIBLE;
    return loss >= SEVERE_LOSS ? SEVERITY_SEVERE : SEVERITY_MODERATE;
}

const struct lock *report_stuck_lock(const struct report *report)
{
    uint64_t duration_ns = report->totals.carried_count ? report_duration_ns(report) : 0;

    for (guint i = 0; duration_ns >= SCHEDULER_DELAY_MAX_NS && i < report->locks->len; i++) {
        const struct lock *lock = &g_array_index(report->locks, struct lock, i);
        if (lock->unfinished_count && lock->unfinished_ns / lock->unfinished_count >= duration_ns)
            return lock;
    }
    return NULL;
}

struct phase report_worst_phase(const struct report *report)
{
    return phase_find(report, report_threads_lost(report),
                      MODERATE_LOSS * fmax(report_busy_cpus(report), 1));
}

static enum severity severity_by_time(const struct report *report)
{
    if (report_stuck_lock(report))
        return SEVERITY_SEVERE;
    return report_waiting_ns(report) < NEGLIGIBLE_NS
               ? SEVERITY_NEGLIGIBLE
               : report_severity_of_loss(report, report_threads_lost(report));
}

/* The report's waits, as if it were of one process. */
static struct process_totals waits_of_all(const struct report *report)
{
    struct process_totals all = {
        .known = true,
        .count = report->totals.count,
        .wait_ns = report->totals.wait_ns,
        .max_wait_ns = report->totals.max_wait_ns,
        .unfinished_ns = report->totals.unfinished_ns,
        .carried_ns = report->totals.carried_ns,
    };
    ptr_array_for_each(const struct stack, holder, report->stacks[STACK_HOLDER])
        saturated_add(&all.long_ns, holder->long_ns);
    return all;
}

bool report_has_too_few_waits(const struct report *report)
{
    struct process_totals all = waits_of_all(report);
    return severity_by_time(report) >= SEVERITY_MODERATE && waits_may_be_chance(&all);
}

/* In a window of a running process the time of such waits is known, and the next has their end. */
static bool has_waits_of_unknown_length(const struct report *report)
{
    bool measured = report_is_window(report);

    array_for_each(const struct process, process, report->processes)
        measured &= process->ending == PROCESS_RUNNING;
    return report->totals.unfinished_count && !measured;
}

enum severity report_lock_severity(const struct report *report)
{
    if (report_severe_part(report, PART_LOCK_LOSS).count)
        return SEVERITY_SEVERE;
    if (severity_by_time(report) >= SEVERITY_MODERATE)
        return report_has_too_few_waits(report) ? SEVERITY_UNKNOWN : severity_by_time(report);
    if (report->allocator.coverage != COVERAGE_FULL || has_waits_of_unknown_length(report) ||
        ((report->totals.count || report_is_window(report)) && !report_duration_ns(report)))
        return SEVERITY_UNKNOWN;
    return SEVERITY_NEGLIGIBLE;
}

enum severity report_cpu_severity(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);

    if (cpu_cost_reaches(cost.all_ns, cost.base_ns, SEVERE_CPU_PERCENT) ||
        report_severe_part(report, PART_CPU_SHARE).count)
        return SEVERITY_SEVERE;
    if (cpu_cost_reaches(cost.all_ns, cost.base_ns, MODERATE_CPU_PERCENT))
        return SEVERITY_MODERATE;
    return report->kernel.measured && report->cpu.measured ? SEVERITY_NEGLIGIBLE : SEVERITY_UNKNOWN;
}

struct cpu_cost report_worst_cpu_cost(const struct report *report, struct part *part)
{
    struct cpu_cost cost = report_cpu_cost(report);

    *part = cpu_cost_reaches(cost.all_ns, cost.base_ns, SEVERE_CPU_PERCENT)
                ? (struct part){0}
                : report_severe_part(report, PART_CPU_SHARE);
    if (!part->count)
        return cost;
    uint64_t all_ns = part->totals.cpu_cost_ns, kernel_ns = part->totals.kernel_cost_ns;
    return (struct cpu_cost){all_ns, kernel_ns, all_ns - kernel_ns,
                             cpu_base_ns(all_ns, part->cpu_ns, part->duration_ns), 0};
}

bool report_kind_matters(const struct report *report, enum stack_kind kind)
{
    struct part part;

    if (stack_lists[kind].is_of_waits)
        return report_lock_severity(report) >= SEVERITY_MODERATE;
    struct cpu_cost cost = report_worst_cpu_cost(report, &part);
    uint64_t ns = kind == STACK_KERNEL ? cost.kernel_ns : cost.own_ns;
    return cpu_cost_reaches(cost.all_ns, cost.base_ns, MODERATE_CPU_PERCENT) &&
           cpu_cost_reaches(ns, cost.base_ns, PART_PERCENT);
}

bool report_own_work_is_in_kernel(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);

    return report_kind_matters(report, STACK_CPU) &&
           saturated_difference(report->cpu.system_ns, cost.kernel_ns) > cost.own_ns / 2;
}

/* The allocator's own work is slower when threads meet, so it leads only if it is worse than the
 * waits, and takes longer. */
enum stack_kind report_leading_kind(const struct report *report)
{
    struct part part;
    struct cpu_cost cost = report_worst_cpu_cost(report, &part);
    enum severity locks = report_lock_severity(report), cpu = report_cpu_severity(report);

    if (cpu < SEVERITY_MODERATE || locks >= cpu ||
        (locks == SEVERITY_MODERATE &&
         report_waiting_ns(report) >= MAX(cost.kernel_ns, cost.own_ns)))
        return STACK_WAITER;
    return cost.kernel_ns >= cost.own_ns ? STACK_KERNEL : STACK_CPU;
}

enum severity report_kernel_severity(const struct report *report)
{
    struct part part;
    struct cpu_cost cost = report_worst_cpu_cost(report, &part);

    if (!report_kernel_matters(report))
        return report->kernel.measured ? SEVERITY_NEGLIGIBLE : SEVERITY_UNKNOWN;
    return cpu_cost_reaches(cost.kernel_ns, cost.base_ns, SEVERE_CPU_PERCENT) ? SEVERITY_SEVERE
                                                                              : SEVERITY_MODERATE;
}

bool report_returns_much(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);
    return cpu_cost_reaches(cost.kernel_ns, cost.base_ns, SEVERE_CPU_PERCENT / 2);
}

enum severity report_severity(const struct report *report)
{
    enum severity locks = report_lock_severity(report), cpu = report_cpu_severity(report);

    if (MAX(locks, cpu) >= SEVERITY_MODERATE)
        return MAX(locks, cpu);
    /* An older file that was negligible stays so, and its sentence says what it lacks. */
    return report->cpu.supported ? MIN(locks, cpu) : locks;
}

enum severity processes_severity(const GPtrArray *processes, const struct part *whole)
{
    struct part locks = part_worst(processes, PART_LOCK_LOSS);
    struct part cpu = part_worst(processes, PART_CPU_SHARE);
    uint64_t cost_ns = whole->totals.cpu_cost_ns;
    uint64_t base_ns = cpu_base_ns(cost_ns, whole->cpu_ns, whole->duration_ns);
    double loss = part_waiting_ns(whole) < NEGLIGIBLE_NS || waits_may_be_chance(&whole->totals)
                      ? 0
                      : part_measure(whole, PART_LOCK_LOSS);

    if (fmax(loss, part_measure(&locks, PART_LOCK_LOSS)) >= SEVERE_LOSS ||
        cpu_cost_reaches(cost_ns, base_ns, SEVERE_CPU_PERCENT) ||
        100 * part_measure(&cpu, PART_CPU_SHARE) >= SEVERE_CPU_PERCENT)
        return SEVERITY_SEVERE;
    return loss >= MODERATE_LOSS || cpu_cost_reaches(cost_ns, base_ns, MODERATE_CPU_PERCENT)
               ? SEVERITY_MODERATE
               : SEVERITY_NEGLIGIBLE;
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

const char *severity_word(enum severity severity)
{
    return severity == SEVERITY_UNKNOWN ? "inconclusive" : severity_name(severity);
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

static const char *allocators_below(const struct report *report, enum coverage coverage)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    bool is_any_unsampled = false;

    array_for_each(const struct allocator, each, report->allocators)
        is_any_unsampled |= !each->sampled;
    array_for_each(const struct allocator, each, report->allocators) {
        /* The report does not say whose system calls it lacks. */
        bool is_measured = each->sampled && (report->kernel.measured || is_any_unsampled);
        if (each->coverage >= coverage && (is_measured || coverage < COVERAGE_FULL))
            continue;
        g_autofree char *label = g_strdelimit(g_strdup(each->label), "=\n", '?');
        g_autofree char *module = g_strdelimit(g_strdup(intern_or_empty(each->module)), "\n", '?');
        g_string_append_printf(lines, "%s=%s\n", label, module);
    }
    return intern_string(lines->str);
}

void report_describe_process(struct report *report)
{
    struct process *process = &g_array_index(report->processes, struct process, 0);
    const struct module *program = report->modules->len ? report->modules->pdata[0] : NULL;

    process->executable = program && !program->library ? program->path : NULL;
    process->totals = waits_of_all(report);
    process->totals.kernel_cost_ns = report_kernel_cost_ns(report);
    process->totals.cpu_cost_ns = report_cpu_cost(report).all_ns;
    process->totals.locking_ns = report->cpu.locking_ns;
    process->totals.unseen_allocators = allocators_below(report, COVERAGE_PARTIAL);
    process->totals.unmeasured_allocators = allocators_below(report, COVERAGE_FULL);
}
