/* tbbmalloc is recognised so as to say what is unseen. Its locks call out only to sched_yield(),
 * which shows neither the lock nor the end of the wait. */
#include "preload/probes/probe.h"

static void attach(struct allocator *allocator)
{
    allocator_limit_coverage(
        allocator, COVERAGE_NONE,
        "tbbmalloc's locks spin in line and then yield, so heapjam sees none of its "
        "waits. A CPU profile shows them, as time in libtbbmalloc and sched_yield.");
}

const struct probe tbbmalloc_probe = {
    .name = "tbbmalloc",
    .marks = {"__TBB_malloc_proxy"},
    .has_entry_points = true,
    .attach = attach,
};
