/* snmalloc is recognised so as to say what is unseen. Its locks call out to nothing. */
#include "preload/probes/probe.h"

static void attach(struct allocator *allocator)
{
    allocator_limit_coverage(allocator, COVERAGE_NONE,
                             "snmalloc passes blocks between threads in queues, and its few locks "
                             "are in line, so heapjam sees none of its waits. A CPU profile shows "
                             "them, in the snmalloc:: functions.");
}

const struct probe snmalloc_probe = {
    .name = "snmalloc",
    .attach = attach,
};
