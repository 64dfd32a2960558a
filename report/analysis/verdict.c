#include "report/analysis/verdict.h"

#include <math.h>

#include "collector/common/kernel_cost.h"
#include "report/model/span.h"
#include "report/model/sums.h"

enum {
    NEGLIGIBLE_NS = 2000000, /* less total waiting is negligible, however short the run */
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

double report_busy_cpus(const struct report *report)
{
    uint64_t cpu_ns = 0;
    for (guint i = 0; i < report->processes->len; i++)
        saturated_add(&cpu_ns, report_process_at(report, i)->cpu_ns);
    return report_per_wall_time(report, cpu_ns);
}

uint64_t report_kernel_cost_ns(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    struct kernel_work work = {.time_ns = kernel->time_ns,
                               .released_bytes = kernel->released_bytes,
                               .minor_faults = kernel->minor_faults,
                               .system_ns = kernel->system_ns,
                               .page_bytes = kernel->page_bytes,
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

bool report_has_too_few_waits(const struct report *report)
{
    const struct totals *totals = &report->totals;
    uint64_t long_ns = totals->unfinished_ns;

    for (guint i = 0; i < report->holders->len; i++)
        saturated_add(&long_ns, ((const struct stack *)report->holders->pdata[i])->long_ns);
    return severity_by_time(report) >= SEVERITY_MODERATE && totals->count < WAITS_TO_JUDGE &&
           totals->max_wait_ns < SCHEDULER_DELAY_MAX_NS && long_ns < report_waiting_ns(report) / 2;
}

/* In a window of a running process the time of such waits is known, and the next has their end. */
static bool has_waits_of_unknown_length(const struct report *report)
{
    bool measured = report_is_window(report);

    for (guint i = 0; i < report->processes->len; i++)
        measured &= report_process_at(report, i)->ending == PROCESS_RUNNING;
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

enum severity report_kernel_severity(const struct report *report)
{
    uint64_t cost_ns = report_kernel_cost_ns(report);
    double running_ns = (double)report_duration_ns(report) * fmax(report_busy_cpus(report), 1);

    if (report_severe_part(report, PART_KERNEL_LOSS).count)
        return SEVERITY_SEVERE;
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
