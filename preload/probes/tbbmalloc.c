/* tbbmalloc is recognised so as to say what is unseen. Its locks call out only to sched_yield(),
 * which shows neither the lock nor the end of the wait. */
#include "preload/elf/symbols.h"
#include "preload/probes/probe.h"
#include "preload/probes/sleeps.h"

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

static void attach(struct allocator *allocator)
{
    look_behind_proxy(allocator);
    /* The mutexes that it imports are those of a profiler's interface, and don't make it covered.
     */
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
    .attach = attach,
};
