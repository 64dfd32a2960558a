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
    PEAKS_AT_END = 3,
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

static uint64_t repeated_faults(const struct kernel_totals *kernel)
{
    return MIN(excess(kernel->minor_faults, kernel->peak_resident_bytes / PAGE_BYTES),
               kernel->released_bytes / PAGE_BYTES);
}

/* What was given back beyond any doubt more than once. A heap that is freed at the end may have its
 * pages purged, and then be unmapped with a part that was never used. */
static uint64_t surely_repeated_bytes(const struct kernel_totals *kernel)
{
    return excess(kernel->released_bytes / PEAKS_AT_END, kernel->peak_resident_bytes) * PEAKS_AT_END;
}

/* With transparent huge pages the faults are few, and the time goes into clearing the pages. */
static double huge_faults_ns(const struct kernel_totals *kernel, uint64_t releases)
{
    uint64_t bytes = surely_repeated_bytes(kernel);

    if (bytes / releases < HUGE_PAGE_BYTES)
        return 0;
    return MIN((double)bytes, (double)kernel->minor_faults * HUGE_PAGE_BYTES) /
           CLEARED_BYTES_PER_NS;
}

uint64_t report_kernel_cost_ns(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    uint64_t releases = count_releases(report);
    double faults = (double)repeated_faults(kernel);

    if (releases < RELEASES_MIN || !kernel->released_bytes)
        return 0;
    double wasted_share = faults * PAGE_BYTES / (double)kernel->released_bytes;
    /* A block that is hardly touched takes a single fault, and its calls are wasted all the same. */
    if (surely_repeated_bytes(kernel))
        wasted_share = MAX(wasted_share, MIN(faults / (double)releases, 1));
    double calls_ns = (double)kernel->time_ns * wasted_share;
    /* On a busy machine a call's time includes some without a CPU, which the system time lacks. */
    double other_ns =
        MAX((double)excess(kernel->system_ns, kernel->time_ns), (double)kernel->system_ns / 2);
    double faults_ns =
        MIN(faults * FAULT_MAX_NS, other_ns * faults / (double)MAX(kernel->minor_faults, 1));

    faults_ns = MAX(faults_ns, MIN(huge_faults_ns(kernel, releases), other_ns));
    return saturated_from_real(MIN(calls_ns + faults_ns, (double)kernel->system_ns));
}
