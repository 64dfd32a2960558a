/* Faults happen in the program's code, where no hook sees them. But each page that was resident at
 * the peak took one, so any beyond those were for pages that had been given up in between. */
#include "report/analysis/kernel_cost.h"

#include "report/model/sums.h"

enum {
    PAGE_BYTES = 4096,
    HUGE_PAGE_BYTES = 2 << 20,
    /* The system time has other work in it too, so a fault is charged at most this much of it. */
    FAULT_MAX_NS = 2500,
    CLEARED_BYTES_PER_NS = 8,
    RELEASES_MIN = 4, /* fewer are a program's phases, or its end */
};

static uint64_t excess(uint64_t amount, uint64_t over)
{
    return amount > over ? amount - over : 0;
}

static uint64_t count_releases(const struct report *report)
{
    uint64_t count = 0;

    for (guint i = 0; i < report->kernel_calls->len; i++) {
        const struct kernel_calls *calls =
            &g_array_index(report->kernel_calls, struct kernel_calls, i);
        saturated_add(&count, calls->released_bytes ? calls->count : 0);
    }
    return count;
}

uint64_t report_repeated_faults(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;

    return MIN(excess(kernel->minor_faults, kernel->peak_resident_bytes / PAGE_BYTES),
               kernel->released_bytes / PAGE_BYTES);
}

/* With transparent huge pages the faults are few, and the time goes into clearing the pages. */
static double huge_faults_ns(const struct kernel_totals *kernel, uint64_t releases)
{
    uint64_t bytes = excess(kernel->released_bytes, kernel->peak_resident_bytes);

    if (bytes / releases < HUGE_PAGE_BYTES)
        return 0;
    return MIN((double)bytes, (double)kernel->minor_faults * HUGE_PAGE_BYTES) /
           CLEARED_BYTES_PER_NS;
}

uint64_t report_kernel_cost_ns(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    uint64_t releases = count_releases(report);
    double faults = (double)report_repeated_faults(report);

    if (releases < RELEASES_MIN || !kernel->released_bytes)
        return 0;
    /* A block that is never touched takes no fault, and its calls are wasted all the same. */
    double repeated_bytes = MAX(
        faults * PAGE_BYTES, (double)excess(kernel->released_bytes, kernel->peak_resident_bytes));
    double calls_ns = (double)kernel->time_ns * repeated_bytes / (double)kernel->released_bytes;
    /* On a busy machine a call's time includes some without a CPU, which the system time lacks. */
    double other_ns =
        MAX((double)excess(kernel->system_ns, kernel->time_ns), (double)kernel->system_ns / 2);
    double faults_ns =
        MIN(faults * FAULT_MAX_NS, other_ns * faults / (double)MAX(kernel->minor_faults, 1));

    faults_ns = MAX(faults_ns, MIN(huge_faults_ns(kernel, releases), other_ns));
    return saturated_from_real(MIN(calls_ns + faults_ns, (double)kernel->system_ns));
}
