/* Estimates what it cost to give memory back and take it again.
 *
 * Faults happen in the program's code, where no hook sees them. But each page that was resident at
 * the peak took one, so any beyond those were for pages that had been given up in between. */
#include "collector/common/cpu_cost.h"

enum {
    PAGE_TABLE_ENTRY_BYTES = 8,
    /* The system time has other work in it too, so a fault on the smallest page is charged at most
     * this much of it. */
    FAULT_MAX_NS = 2500,
    CLEARED_BYTES_PER_NS = 8,
    RETURNS_MIN = 4, /* fewer are a program's phases, or its end */
    /* A heap that is freed at the end may have its pages purged, and then be unmapped with a part
     * that was never used. So giving back this many times the peak proves nothing. */
    PEAKS_AT_END = 3,
};

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static double page_bytes(const struct kernel_work *work)
{
    return most((double)work->page_bytes, SMALLEST_PAGE_BYTES);
}

static double fault_max_ns(const struct kernel_work *work)
{
    return FAULT_MAX_NS + (page_bytes(work) - SMALLEST_PAGE_BYTES) / CLEARED_BYTES_PER_NS;
}

static double bytes_beyond(const struct kernel_work *work, double peaks)
{
    return most((double)work->returned_bytes - peaks * (double)work->grown_bytes, 0);
}

static double repeated_faults(const struct kernel_work *work)
{
    double released = (double)work->returned_bytes / page_bytes(work);
    double beyond_peak =
        most((double)work->minor_faults - (double)work->grown_bytes / page_bytes(work), 0);

    /* Far more than the allocators can account for: the program maps memory of its own. */
    if (beyond_peak > 2 * released)
        return bytes_beyond(work, 1) / page_bytes(work);
    return least(beyond_peak, released);
}

/* With transparent huge pages the faults are few, and the time goes into clearing the pages. */
static double huge_faults_ns(const struct kernel_work *work)
{
    double bytes = bytes_beyond(work, PEAKS_AT_END);
    /* It stands in for one page of a page table. */
    double huge_page_bytes = page_bytes(work) / PAGE_TABLE_ENTRY_BYTES * page_bytes(work);

    if (bytes / (double)work->returning_calls < huge_page_bytes)
        return 0;
    return least(bytes, (double)work->minor_faults * huge_page_bytes) / CLEARED_BYTES_PER_NS;
}

uint64_t kernel_cost_ns(const struct kernel_work *work)
{
    if (work->returning_calls < RETURNS_MIN || !work->returned_bytes)
        return 0;

    double faults = repeated_faults(work), system_ns = (double)work->system_ns;
    double wasted_share = faults * page_bytes(work) / (double)work->returned_bytes;
    /* A block that is hardly touched takes a single fault, and its calls are wasted all
     * the same. */
    if (bytes_beyond(work, PEAKS_AT_END) > 0)
        wasted_share = most(wasted_share, least(faults / (double)work->returning_calls, 1));
    /* On a busy machine a call's time includes some without a CPU, which the system time lacks. */
    double other_ns = most(system_ns - (double)work->time_ns, system_ns / 2);
    double each_ns = least(other_ns / most((double)work->minor_faults, 1), fault_max_ns(work));
    double faults_ns = most(faults * each_ns, least(huge_faults_ns(work), other_ns));
    double cost_ns = (double)work->time_ns * wasted_share + faults_ns;

    return cost_ns < system_ns ? (uint64_t)cost_ns : work->system_ns;
}

uint64_t kernel_cost_counter_ns(const struct kernel_work *work)
{
    double faults =
        least((double)work->minor_faults, (double)work->returned_bytes / page_bytes(work));
    double cost_ns = (double)work->time_ns + faults * fault_max_ns(work);

    return cost_ns < (double)work->system_ns ? (uint64_t)cost_ns : work->system_ns;
}
