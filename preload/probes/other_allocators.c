/* The allocators whose waits are seen only when they sleep, or not at all. */
#include "preload/probes/probes.h"

/* mimalloc 2.0 has no lock to hook. Newer versions have a few pthread mutexes, on rare paths. */
static void attach_mimalloc(struct allocator *allocator)
{
    enum coverage coverage = sleeps_watch(allocator);

    allocator_limit_coverage(
        allocator, coverage,
        "mimalloc mostly retries atomic operations instead of waiting for locks, and heapjam sees "
        "%s. A CPU profile shows their cost, in the mi_ functions.",
        coverage == COVERAGE_NONE ? "neither those nor any mutex of this copy"
                                  : "only the sleeps on its few mutexes, not those retries");
}

/* Its options differ between versions. 209 is 2.0, and 30401 is 3.4. */
static bool read_mimalloc_version(struct allocator *allocator)
{
    int (*version)(void) = object_find(&allocator->object, "mi_version");
    struct text text = TEXT_IN(allocator->facts.version);

    if (version) {
        unsigned number = (unsigned)version(), base = number < 10000 ? 10 : 100;
        text_add(&text, "%u.%u", number / base / base, number / base % base);
    }
    return true;
}

const struct probe mimalloc_probe = {
    .name = "mimalloc",
    .marks = {"mi_collect"}, /* not mi_malloc, which heaptrack defines too */
    .has_entry_points = true,
    .attach = attach_mimalloc,
    .read_settings = read_mimalloc_version,
};

/* Scudo standalone. Its mutex spins in line, and shows itself only when it sleeps. GWP-ASan, which
 * is part of it, has pthread mutexes. */
static void attach_scudo(struct allocator *allocator)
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
        allocator_limit_coverage(allocator, COVERAGE_PARTIAL,
                                 "Under Scudo only the waits that slept are seen, and not those "
                                 "that ended while spinning; the size of a freed block is unknown. "
                                 "A CPU profile shows the spinning, in HybridMutex.");
}

/* There is no block_size(): when a free waits, its block is marked free, and asking would abort. */
const struct probe scudo_probe = {
    .name = "scudo",
    .marks = {"__scudo_print_stats"},
    .has_entry_points = true,
    .attach = attach_scudo,
};

/* snmalloc is recognised so as to say what is unseen. Its locks call out to nothing. */
static void attach_snmalloc(struct allocator *allocator)
{
    allocator_limit_coverage(allocator, COVERAGE_NONE,
                             "snmalloc passes blocks between threads in queues, and its few locks "
                             "are in line, so heapjam sees none of its waits. A CPU profile shows "
                             "them, in the snmalloc:: functions.");
}

const struct probe snmalloc_probe = {
    .name = "snmalloc",
    .attach = attach_snmalloc,
};

/* tbbmalloc is recognised so as to say what is unseen. Its locks call out only to sched_yield(),
 * which shows neither the lock nor the end of the wait. */

/* The proxy library has malloc() and the operators, and passes each call on to the allocator's. */
static void look_behind_proxy(struct allocator *allocator)
{
    struct object library;
    void *entry = object_symbol(&allocator->object, "__TBB_malloc_proxy")
                      ? objects_find("scalable_malloc", NULL, &library)
                      : NULL;
    const ElfW(Phdr) *text = entry ? object_segment(&library, PT_LOAD, (uintptr_t)entry) : NULL;

    if (text && !object_is_program(&library)) {
        allocator->object = library;
        allocator->code = object_segment_range(&library, text);
    }
}

static void attach_tbbmalloc(struct allocator *allocator)
{
    look_behind_proxy(allocator);
    /* The mutexes that it imports are those of a profiler's interface, and don't make
     * it covered. */
    sleeps_watch(allocator);
    allocator_limit_coverage(
        allocator, COVERAGE_NONE,
        "tbbmalloc's locks spin in line and then yield, so heapjam sees none of their "
        "waits. A CPU profile shows them, as time in libtbbmalloc and sched_yield.");
}

const struct probe tbbmalloc_probe = {
    .name = "tbbmalloc",
    .marks = {"__TBB_malloc_proxy"},
    .has_entry_points = true,
    .attach = attach_tbbmalloc,
};
