/* Causes of contention: the evidence for each, and one thing to try. */
#include "report/analysis/findings.h"

#include "report/allocators/table.h"
#include "report/analysis/rank.h"
#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/model/operation.h"
#include "report/model/sums.h"

/* The share of all waiting that a cause must explain. Two causes need less, because each brings on
 * waiting that is not counted as its own: freeing another thread's block makes that thread wait
 * about as long again, and a long hold is followed by slow hand-offs. */
#define MAJOR_SHARE 0.5
#define FOREIGN_SHARE 0.15
#define LONG_HOLD_SHARE 0.25

enum {
    MIN_WAITS = 20, /* fewer are too few to show a pattern */
};

static bool reaches_share(const struct report *report, uint64_t wait_ns, double share)
{
    return wait_ns && (double)wait_ns >= share * (double)report->totals.wait_ns;
}

static struct words share_of(const struct report *report, uint64_t wait_ns)
{
    return words_percent(wait_ns, report->totals.wait_ns);
}

static const struct process *process_of(const struct report *report)
{
    return &g_array_index(report->processes, struct process, 0);
}

static const struct allocator_descriptor *descriptor_of(const struct report *report)
{
    return allocator_descriptor_named(report->allocator.name);
}

/* Returns the stack with the most in the field at `field_offset`, and adds that field up. */
static const struct stack *sum_and_find_largest(const GPtrArray *stacks, size_t field_offset,
                                                uint64_t *sum)
{
    const struct stack *worst = NULL;
    uint64_t most = 0;

    *sum = 0;
    for (guint i = 0; i < stacks->len; i++) {
        uint64_t value = G_STRUCT_MEMBER(uint64_t, stacks->pdata[i], (glong)field_offset);
        saturated_add(sum, value);
        if (value > most) {
            most = value;
            worst = stacks->pdata[i];
        }
    }
    return worst;
}

static const char *more_arenas_advice(const struct report *report)
{
    const struct allocator *allocator = &report->allocator;
    uint64_t arenas = allocator->arena_limit < allocator->arena_default
                          ? allocator->arena_default
                          : MIN(process_of(report)->threads, 4 * (uint64_t)allocator->arena_limit);

    return descriptor_of(report)->advise_more_arenas(allocator, arenas);
}

static bool find_few_arenas(const struct report *report, struct finding *finding)
{
    const struct allocator *allocator = &report->allocator;
    const struct lock *busiest = NULL;
    uint64_t foreign_ns;

    if (!allocator->arena_limit || process_of(report)->threads <= allocator->arena_limit ||
        !descriptor_of(report)->advise_more_arenas)
        return false;
    /* A new thread reuses the arena of one that has ended, which looks like sharing. So if the
     * limit was not lowered and frees of other threads' blocks explain the waiting, blame those. */
    sum_and_find_largest(report->stacks, offsetof(struct stack, foreign_ns), &foreign_ns);
    if (allocator->arena_limit >= allocator->arena_default &&
        reaches_share(report, foreign_ns, FOREIGN_SHARE))
        return false;
    for (guint i = 0; i < report->locks->len; i++) {
        const struct lock *lock = &g_array_index(report->locks, struct lock, i);
        if (lock->allocating_threads > 1) {
            saturated_add(&finding->wait_ns, lock->wait_ns);
            busiest = busiest ? busiest : lock;
        }
    }
    if (!busiest || !reaches_share(report, finding->wait_ns, MAJOR_SHARE))
        return false;

    finding->evidence = intern_printf(
        "%s share %s: %s of the waiting was where several allocate (%u at %s).",
        words_count_of(process_of(report)->threads, "thread").text,
        words_count_of(allocator->arena_limit, "arena").text,
        share_of(report, finding->wait_ns).text, busiest->allocating_threads, busiest->name);
    finding->advice = more_arenas_advice(report);
    return true;
}

static const char *larger_cache_advice(const struct report *report, uint64_t bytes)
{
    const struct allocator_descriptor *descriptor = descriptor_of(report);
    const char *advice = descriptor->advise_larger_cache
                             ? descriptor->advise_larger_cache(&report->allocator, bytes)
                             : NULL;
    return advice
               ? advice
               : intern_string("Try reusing them in each thread; this allocator won't cache them.");
}

static bool find_above_thread_cache(const struct report *report, struct finding *finding)
{
    uint64_t cache_max = report->allocator.thread_cache_max, count = 0, long_ns;
    const struct size_range *worst = NULL;

    /* During a long hold calls of every size wait, so a larger cache would not help. */
    sum_and_find_largest(report->holders, offsetof(struct stack, long_ns), &long_ns);
    if (!cache_max || reaches_share(report, long_ns, MAJOR_SHARE))
        return false;
    for (guint i = 0; i < report->size_classes->len; i++) {
        const struct size_range *range = &g_array_index(report->size_classes, struct size_range, i);
        if (range->known && range->min > cache_max) {
            saturated_add(&count, range->count);
            saturated_add(&finding->wait_ns, range->wait_ns);
            worst = worst && worst->wait_ns > range->wait_ns ? worst : range;
        }
    }
    if (!worst || count < MIN_WAITS || !reaches_share(report, finding->wait_ns, MAJOR_SHARE))
        return false;

    finding->evidence = intern_printf(
        "%s of the waiting was for blocks above the thread cache's %s bytes, most of all %s.",
        share_of(report, finding->wait_ns).text, words_count(cache_max).text,
        words_size_range(worst).text);
    finding->advice = larger_cache_advice(report, worst->max);
    return true;
}

static bool find_cross_thread_free(const struct report *report, struct finding *finding)
{
    const struct stack *worst =
        sum_and_find_largest(report->stacks, offsetof(struct stack, foreign_ns), &finding->wait_ns);
    if (!worst || !reaches_share(report, finding->wait_ns, FOREIGN_SHARE))
        return false;

    finding->evidence = intern_printf(
        "%s of the waiting was to free blocks that another thread allocated, most of all %s.",
        share_of(report, finding->wait_ns).text, words_call_site(worst));
    finding->advice =
        intern_string("Try handing the blocks back, to be reused or freed where they came from.");
    return true;
}

static const char *shorter_holds_advice(const struct report *report, const struct stack *holder)
{
    if (operation_flags(holder->operation_id) & OPERATION_MAINTAINS)
        return intern_printf("Try calling %s less often, or when the other threads are idle.",
                             holder->operation);

    const struct allocator_descriptor *descriptor = descriptor_of(report);
    const char *advice =
        descriptor->advise_shorter_holds
            ? descriptor->advise_shorter_holds(&report->allocator, holder->operation_id)
            : NULL;
    return advice ? advice
                  : intern_string("Try keeping that call's blocks for reuse, or doing its work in "
                                  "smaller steps.");
}

static bool find_long_holder(const struct report *report, struct finding *finding)
{
    const struct stack *worst = NULL;

    for (guint i = 0; i < report->holders->len; i++) {
        const struct stack *holder = report->holders->pdata[i];
        /* Skip a holder whose long holds were mostly due to losing its CPU. */
        if (holder->long_ns <= holder->preempted_ns)
            continue;
        saturated_add(&finding->wait_ns, holder->long_ns);
        worst = worst && worst->long_ns >= holder->long_ns ? worst : holder;
    }
    if (!worst || !reaches_share(report, finding->wait_ns, LONG_HOLD_SHARE))
        return false;

    finding->evidence =
        intern_printf("%s held a lock for up to %s at a time, which caused %s of the waiting.",
                      words_call_site(worst), words_duration(worst->max_wait_ns).text,
                      share_of(report, worst->long_ns).text);
    finding->advice = shorter_holds_advice(report, worst);
    return true;
}

static bool find_preempted_holder(const struct report *report, struct finding *finding)
{
    const struct process *process = process_of(report);

    sum_and_find_largest(report->holders, offsetof(struct stack, preempted_ns), &finding->wait_ns);
    if (!reaches_share(report, finding->wait_ns, MAJOR_SHARE))
        return false;

    finding->evidence = intern_printf(
        "%s of the waiting was behind threads that lost their CPU with a lock held (%s, %s).",
        share_of(report, finding->wait_ns).text, words_count_of(process->threads, "thread").text,
        words_count_of(process->cpus, "CPU").text);
    finding->advice = intern_string("Try fewer busy threads, or more CPUs free of other work.");
    return true;
}

/* Each returns whether the report shows its cause, and if so fills in the finding. */
static bool (*const finders[FINDING_KINDS])(const struct report *, struct finding *) = {
    [FINDING_FEW_ARENAS] = find_few_arenas,
    [FINDING_ABOVE_THREAD_CACHE] = find_above_thread_cache,
    [FINDING_CROSS_THREAD_FREE] = find_cross_thread_free,
    [FINDING_LONG_HOLDER] = find_long_holder,
    [FINDING_PREEMPTED_HOLDER] = find_preempted_holder,
};

void report_add_findings(struct report *report)
{
    if (report_severity(report) < SEVERITY_MODERATE)
        return;
    for (size_t i = 0; i < FINDING_KINDS; i++) {
        struct finding finding = {.id = intern_string(finding_ids[i]),
                                  .pid = process_of(report)->pid};
        if (finders[i] && finders[i](report, &finding)) {
            finding.text = intern_printf("%s %s", finding.evidence, finding.advice);
            g_array_append_val(report->findings, finding);
        }
    }
    report_rank(report, report->sort);
}
