#include "report/analysis/kernel_findings.h"

#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/model/operation.h"
#include "report/model/sums.h"

#define RELEASED_SHARE 0.2 /* of all that was given back */

static enum finding_kind kind_of(const struct evidence *evidence, const struct stack *release)
{
    if (evidence->descriptor->release_kind)
        return evidence->descriptor->release_kind(release);
    return release->call == intern_string("munmap") ? FINDING_MMAP_PER_BLOCK : FINDING_EAGER_PURGE;
}

const char *release_activity(const struct evidence *evidence, const struct stack *release)
{
    static const char *const activities[FINDING_KINDS] = {
        [FINDING_HEAP_TRIMMING] = "trimming the heap",
        [FINDING_MMAP_PER_BLOCK] = "unmapping blocks that each had a mapping of their own",
        [FINDING_EAGER_PURGE] = "purging free pages",
    };
    return activities[kind_of(evidence, release)];
}

void advise_on_releases(const struct evidence *evidence, GPtrArray *releases, struct remedy *remedy)
{
    const struct stack *first = releases->pdata[0];
    struct symptoms symptoms = evidence->symptoms;

    symptoms.releases = releases;
    if (evidence->descriptor->advise_keeping_memory)
        evidence->descriptor->advise_keeping_memory(remedy, &symptoms);
    if (remedy->advice)
        return;
    remedy->memory = intern_string(MEMORY_OF_KEEPING);
    if (operation_flags(first->operation_id) & OPERATION_MAINTAINS)
        remedy->advice = intern_printf("Try calling %s less often.", first->operation);
    else
        remedy->advice = intern_string("Keep these blocks and use them again, instead of freeing "
                                       "them: heapjam knows no setting that keeps them.");
}

static bool find_kind(const struct evidence *evidence, struct finding *finding,
                      struct remedy *remedy, enum finding_kind kind)
{
    const struct report *report = evidence->report;
    const GPtrArray *all = evidence->symptoms.releases;
    g_autoptr(GPtrArray) releases = g_ptr_array_new();
    uint64_t bytes = 0, calls = 0, attributed_bytes;

    /* The advice is for all of them, with this finding's worst first. */
    for (guint i = 0; i < all->len; i++) {
        struct stack *release = all->pdata[i];
        g_ptr_array_insert(releases, !bytes && kind_of(evidence, release) == kind ? 0 : -1,
                           release);
        if (kind_of(evidence, release) == kind) {
            saturated_add(&bytes, release->released_bytes);
            saturated_add(&calls, release->count);
        }
    }
    STACK_WITH_MOST(report->kernel_stacks, released_bytes, &attributed_bytes);
    double share = (double)bytes / (double)MAX(attributed_bytes, 1);
    if (report_kernel_severity(report) < SEVERITY_MODERATE || share < RELEASED_SHARE)
        return false;

    uint64_t cost_ns = saturated_from_real(share * (double)report_kernel_cost_ns(report));
    finding->wait_ns = saturated_from_real(share * (double)evidence->kernel_ns);
    finding->gain_ns = saturated_sum(cost_ns, MIN(finding->wait_ns, evidence->idle_ns));
    finding->evidence = intern_printf(
        "By %s, %s gave %s back to the kernel in %s, while at most %s was resident. Giving it back "
        "and taking it again cost about %s. The largest source was %s.",
        release_activity(evidence, releases->pdata[0]), evidence->symptoms.allocator.name,
        words_bytes(bytes).text, words_count_of(calls, "system call").text,
        words_bytes(report->kernel.peak_resident_bytes).text, words_duration(cost_ns).text,
        words_call_site(releases->pdata[0]));
    advise_on_releases(evidence, releases, remedy);
    return true;
}

bool find_heap_trimming(const struct evidence *evidence, struct finding *finding,
                        struct remedy *remedy)
{
    return find_kind(evidence, finding, remedy, FINDING_HEAP_TRIMMING);
}

bool find_mmap_per_block(const struct evidence *evidence, struct finding *finding,
                         struct remedy *remedy)
{
    return find_kind(evidence, finding, remedy, FINDING_MMAP_PER_BLOCK);
}

bool find_eager_purge(const struct evidence *evidence, struct finding *finding,
                      struct remedy *remedy)
{
    return find_kind(evidence, finding, remedy, FINDING_EAGER_PURGE);
}
