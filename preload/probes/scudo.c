/* Scudo standalone. Its mutex spins in line, and shows itself only when it sleeps. */
#include "preload/probes/futex.h"
#include "preload/probes/probe.h"

static void attach(void)
{
    /* By the time a free waits, the block is marked free, and asking its size would abort. */
    int error = futex_watch(NULL, false);
    if (error)
        probe_was_refused(error);
    else
        probe_falls_short(COVERAGE_PARTIAL,
                          "Under Scudo only the waits that slept are seen, and not those that "
                          "ended while spinning; the size of a freed block is unknown. A CPU "
                          "profile shows the spinning, in HybridMutex.");
}

const struct probe scudo_probe = {
    .name = "scudo",
    .marks = {"__scudo_print_stats"},
    .attach = attach,
};
