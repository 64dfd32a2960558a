/* mimalloc is recognised so as to say what is unseen: it has no lock to hook. */
#include "preload/probes/probe.h"

static void attach(struct allocator *allocator)
{
    allocator_limit_coverage(
        allocator, COVERAGE_NONE,
        "mimalloc retries atomic operations instead of waiting for locks, and "
        "heapjam sees neither those nor the few mutexes of its newer versions. A "
        "CPU profile shows their cost, in the mi_ functions.");
}

const struct probe mimalloc_probe = {
    .name = "mimalloc",
    .marks = {"mi_malloc"},
    .has_entry_points = true,
    .attach = attach,
};
