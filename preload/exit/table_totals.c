#include "preload/exit/table_totals.h"

#include "preload/state/session.h"

/* As the report has them: see kernel_cost.c and verdict.c in report/analysis/. */
enum {
    FAULT_MAX_NS = 2500,
    NEGLIGIBLE_KERNEL_NS = 10000000,
    MODERATE_KERNEL_PERCENT = 2,
};

bool tally_has_role(const struct capture_tally *tally, enum role role)
{
    return tally->sums[SUM_EVENTS] &&
           (role == ROLE_KERNEL ? tally->role >= ROLE_KERNEL : tally->role == role);
}

struct table_totals table_totals(enum role role)
{
    const struct collector *collector = session.collector;
    struct table_totals totals = {0};

    for (uint32_t i = 0; i < collector->tallies_used; i++) {
        const struct capture_tally *tally = &collector->table->tallies[i];
        if (!tally_has_role(tally, role))
            continue;
        totals.count += tally->sums[SUM_EVENTS];
        totals.time_ns += tally->sums[SUM_WAIT_NS];
        totals.stackless_count += tally->stack ? 0 : tally->sums[SUM_EVENTS];
        totals.released_bytes += role == ROLE_KERNEL ? tally->sums[SUM_RELEASED_BYTES] : 0;
    }
    return totals;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* It tests an upper bound of the report's estimate. */
bool table_kernel_may_matter(void)
{
    const struct capture_process *process = session_process();
    struct table_totals calls = table_totals(ROLE_KERNEL);
    uint64_t peak = process->peak_resident_bytes;
    /* Memory beyond the peak has been given back and taken again. */
    uint64_t passed = most(process->minor_faults * PAGE_BYTES, calls.released_bytes);
    uint64_t repeated = least(passed - least(passed, peak), calls.released_bytes);

    if (!repeated)
        return false;
    uint64_t cost_ns = least(calls.time_ns, process->system_ns) +
                       least(repeated / PAGE_BYTES * FAULT_MAX_NS, process->system_ns);
    return cost_ns >= NEGLIGIBLE_KERNEL_NS &&
           cost_ns * 100 >= most(process->cpu_ns, process->sampled_ns) * MODERATE_KERNEL_PERCENT;
}
