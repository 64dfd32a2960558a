/* mimalloc 2.0 has no lock to hook. Newer versions have a few pthread mutexes, on rare paths. */
#include "preload/probes/probe.h"
#include "preload/probes/sleeps.h"

static void attach(struct allocator *allocator)
{
    enum coverage coverage = sleeps_watch(allocator);

    allocator_limit_coverage(allocator, coverage,
                             "mimalloc mostly retries atomic operations instead of waiting for "
                             "locks, and heapjam sees %s. "
                             "A CPU profile shows their cost, in the mi_ functions.",
                             coverage == COVERAGE_NONE
                                 ? "neither those nor any mutex of this copy"
                                 : "only the sleeps on its few mutexes, not those retries");
}

const struct probe mimalloc_probe = {
    .name = "mimalloc",
    .marks = {"mi_malloc"},
    .has_entry_points = true,
    .attach = attach,
};
