/* Scudo standalone. Its mutex spins in line, and shows itself only when it sleeps. GWP-ASan, which
 * is part of it, has pthread mutexes. */
#include "preload/probes/probe.h"
#include "preload/probes/sleeps.h"

static void attach(struct allocator *allocator)
{
    if (!allocator->code.end) {
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "Scudo's code can't be told from the rest of the file that holds it, so its waits are "
            "unseen. Preload it as a shared library to see those that sleep.");
        return;
    }
    int error = sleeps_watch_futex_locks(allocator);
    if (error)
        allocator_note_hook_failure(allocator, error);
    else
        allocator_limit_coverage(
            allocator, COVERAGE_PARTIAL,
            "Under Scudo only the waits that slept are seen, and not those that "
            "ended while spinning; the size of a freed block is unknown. A CPU "
            "profile shows the spinning, in HybridMutex.");
}

/* There is no block_size(): when a free waits, its block is marked free, and asking would abort. */
const struct probe scudo_probe = {
    .name = "scudo",
    .marks = {"__scudo_print_stats"},
    .has_entry_points = true,
    .attach = attach,
};
