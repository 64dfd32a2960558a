#include "preload/exit/table_totals.h"

#include "collector/common/kernel_cost.h"
#include "preload/base/numbers.h"
#include "preload/state/session.h"

bool tally_has_role(const struct capture_tally *tally, enum role role)
{
    return tally->sums[SUM_EVENTS] &&
           (role == ROLE_KERNEL ? tally->role >= ROLE_KERNEL : tally->role == role);
}

static struct table_totals totals_of(unsigned first_role, unsigned end_role)
{
    const struct collector *collector = session.collector;
    struct table_totals totals = {0};

    for (uint32_t i = 0; i < collector->tallies_used; i++) {
        const struct capture_tally *tally = &collector->table->tallies[i];
        if (tally->role < first_role || tally->role >= end_role)
            continue;
        totals.count += tally->sums[SUM_EVENTS];
        totals.time_ns += tally->sums[SUM_WAIT_NS];
        totals.stackless_count += tally->stack ? 0 : tally->sums[SUM_EVENTS];
        totals.released_bytes += first_role >= ROLE_KERNEL ? tally->sums[SUM_RELEASED_BYTES] : 0;
    }
    return totals;
}

struct table_totals table_totals(enum role role)
{
    return totals_of(role, role == ROLE_KERNEL ? ROLE_END : role + 1);
}

bool table_kernel_matters(void)
{
    const struct capture_process *process = session_process();
    struct table_totals calls = table_totals(ROLE_KERNEL);
    struct kernel_work work = {.time_ns = calls.time_ns,
                               .released_bytes = calls.released_bytes,
                               .minor_faults = process->minor_faults,
                               .system_ns = process->system_ns,
                               .grown_bytes = process->peak_resident_bytes,
                               .page_bytes = process->page_bytes};

    for (unsigned role = ROLE_KERNEL; role < ROLE_END; role++) {
        calls = totals_of(role, role + 1);
        work.releases += calls.released_bytes ? calls.count : 0;
    }
    return kernel_cost_matters(kernel_cost_ns(&work), larger(process->cpu_ns, process->sampled_ns));
}
