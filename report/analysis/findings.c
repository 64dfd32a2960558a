#include "report/analysis/findings.h"

#include "report/analysis/holder_findings.h"
#include "report/analysis/kernel_findings.h"
#include "report/analysis/rank.h"
#include "report/analysis/sharing_findings.h"
#include "report/analysis/verdict.h"

#define ALLOCATOR_SHARE_MIN 0.1 /* of the waiting, for the findings on its locks */

static const struct {
    finder *find;
    bool is_on_locks;
} finders[FINDING_KINDS] = {
    [FINDING_FEW_ARENAS] = {find_few_arenas, true},
    [FINDING_ABOVE_THREAD_CACHE] = {find_above_thread_cache, true},
    [FINDING_CROSS_THREAD_FREE] = {find_cross_thread_free, true},
    [FINDING_LONG_HOLDER] = {find_long_holder, true},
    [FINDING_PREEMPTED_HOLDER] = {find_preempted_holder, true},
    [FINDING_HEAP_TRIMMING] = {find_heap_trimming, false},
    [FINDING_MMAP_PER_BLOCK] = {find_mmap_per_block, false},
    [FINDING_EAGER_PURGE] = {find_eager_purge, false},
    [FINDING_SMALL_THREAD_CACHES] = {find_small_thread_caches, true},
    [FINDING_SHARED_MANUAL_ARENA] = {find_shared_manual_arena, true},
};

static void add_findings_on(struct report *report, const struct allocator *allocator)
{
    struct evidence evidence;
    evidence_gather(&evidence, report, allocator);
    uint64_t attributed_ns;
    STACK_WITH_MOST(report->stacks, wait_ns, &attributed_ns);
    bool locks_matter = report_lock_severity(report) >= SEVERITY_MODERATE &&
                        (double)evidence.wait_ns >= ALLOCATOR_SHARE_MIN * (double)attributed_ns;

    for (size_t i = 0; i < FINDING_KINDS; i++) {
        struct remedy remedy = remedy_new(finding_ids[i], evidence.symptoms.environment);
        struct finding finding = {.id = intern_string(finding_ids[i]),
                                  .allocator = allocator->label,
                                  .pid = g_array_index(report->processes, struct process, 0).pid};
        if ((locks_matter || !finders[i].is_on_locks) &&
            finders[i].find(&evidence, &finding, &remedy)) {
            finding.advice = remedy.advice;
            finding.memory = remedy.memory;
            finding.environment = remedy_lines(&remedy);
            finding.text = intern_printf("%s %s", finding.evidence, finding.advice);
            g_array_append_val(report->findings, finding);
        }
        remedy_clear(&remedy);
    }
    evidence_clear(&evidence);
}

void report_add_findings(struct report *report)
{
    if (report_severity(report) < SEVERITY_MODERATE)
        return;
    for (guint i = 0; i < report->allocators->len; i++)
        add_findings_on(report, &g_array_index(report->allocators, struct allocator, i));
    report_rank(report, report->sort);
}
