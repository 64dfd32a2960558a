/* What a report shows of one of its allocators, added up for the findings and for `tune`. */
#include "report/analysis/analysis.h"

#define CACHED_SHARE_MIN 0.1
#define RETURN_SHARE_MIN 0.05

enum {
    /* A wait that is longer than this has slept, and used no more CPU time. */
    WAIT_OVERHEAD_MAX_NS = 10000,
    WAKE_OVERHEAD_MAX_NS = 3000, /* a longer wake gave its CPU to the thread that it woke */
};

const struct stack *stack_with_most(const GPtrArray *stacks, size_t field_offset, uint64_t *sum)
{
    const struct stack *worst = NULL;
    uint64_t most = 0;

    *sum = 0;
    ptr_array_for_each(struct stack, stack, stacks) {
        uint64_t value = G_STRUCT_MEMBER(uint64_t, stack, (glong)field_offset);
        saturated_add(sum, value);
        if (value > most) {
            most = value;
            worst = stack;
        }
    }
    return worst;
}

bool evidence_explains(const struct evidence *evidence, uint64_t wait_ns, double share)
{
    return wait_ns && (double)wait_ns >= share * (double)evidence->wait_ns;
}

static GPtrArray *stacks_of(const GPtrArray *stacks, const struct allocator *allocator)
{
    GPtrArray *own = g_ptr_array_new();

    ptr_array_for_each(struct stack, stack, stacks)
        if (stack->allocator == allocator->label)
            g_ptr_array_add(own, stack);
    return own;
}

static void add_processes(struct evidence *evidence)
{
    const struct report *report = evidence->report;
    struct symptoms *symptoms = &evidence->symptoms;

    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = &g_array_index(report->processes, struct process, i);
        saturated_add(&evidence->cpu_ns, process->cpu_ns);
        if (i && process->threads <= symptoms->threads)
            continue;
        symptoms->threads = process->threads;
        symptoms->cpus = process->cpus;
        symptoms->environment = intern_or_empty(process->environment);
    }
    symptoms->peak_resident_bytes = report->kernel.peak_resident_bytes;
    evidence->idle_ns = saturated_from_real((double)report_duration_ns(report) * symptoms->cpus -
                                            (double)evidence->cpu_ns);
}

static void add_sizes(struct evidence *evidence)
{
    uint64_t cache_max = evidence->symptoms.allocator.thread_cache_max;
    uint64_t by_bits[65] = {0}, most_ns = 0; /* each size class above a cache is a doubling */

    for (guint i = 0; cache_max && i < evidence->stacks[STACK_WAITER]->len; i++) {
        const GArray *ranges =
            ((const struct stack *)evidence->stacks[STACK_WAITER]->pdata[i])->size_classes;
        array_for_each(const struct size_range, range, ranges) {
            if (!range->known || range->min <= cache_max)
                continue;
            uint64_t *class_ns = &by_bits[g_bit_storage(range->max)];
            saturated_add(&evidence->uncached_count, range->count);
            saturated_add(&evidence->uncached_ns, range->wait_ns);
            saturated_add(class_ns, range->wait_ns);
            if (*class_ns > most_ns) {
                most_ns = *class_ns;
                evidence->worst_uncached = *range;
            }
        }
    }
    evidence->symptoms.uncached_bytes = evidence->worst_uncached.max;
    evidence->symptoms.cached_sizes_wait =
        (double)evidence->uncached_ns <= (1 - CACHED_SHARE_MIN) * (double)evidence->wait_ns;
}

static void add_overhead(struct evidence *evidence, double share)
{
    const struct report *report = evidence->report;
    double wakes = (double)report->totals.wake_count, waits_ns = 0;
    double wakes_ns = MIN((double)report->totals.wake_ns, wakes * WAKE_OVERHEAD_MAX_NS);

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        waits_ns += (double)report->totals.histogram[i] *
                    (double)MIN(histogram_start_ns(i), WAIT_OVERHEAD_MAX_NS);
    double sleeps_ns = waits_ns * MIN(wakes / (double)MAX(report->totals.count, 1), 1);
    evidence->overhead_ns = saturated_from_real(share * (waits_ns + wakes_ns));
    evidence->sleeping_share = (sleeps_ns + wakes_ns) / MAX(waits_ns + wakes_ns, 1);
}

/* The report has some figures only for all allocators together, so each gets its share. */
static void add_waits(struct evidence *evidence)
{
    const struct totals *totals = &evidence->report->totals;
    uint64_t attributed_ns = totals->wait_ns - MIN(totals->unattributed_ns, totals->wait_ns);

    STACK_WITH_MOST(evidence->stacks[STACK_WAITER], count, &evidence->count);
    STACK_WITH_MOST(evidence->stacks[STACK_WAITER], wait_ns, &evidence->wait_ns);
    STACK_WITH_MOST(evidence->stacks[STACK_WAITER], foreign_ns, &evidence->foreign_ns);
    STACK_WITH_MOST(evidence->stacks[STACK_HOLDER], kernel_ns, &evidence->kernel_ns);
    STACK_WITH_MOST(evidence->stacks[STACK_HOLDER], preempted_ns, &evidence->preempted_ns);
    ptr_array_for_each(const struct stack, holder, evidence->stacks[STACK_HOLDER]) {
        /* The rest may be holds in which a lost CPU went unnoticed. */
        if (holder->long_ns > holder->preempted_ns)
            saturated_add(&evidence->long_ns, holder->long_ns);
    }

    double share = (double)evidence->wait_ns / (double)MAX(attributed_ns, 1);
    evidence->ready_ns = saturated_from_real(share * (double)totals->ready_ns);
    add_overhead(evidence, share);
}

static int by_returned_bytes(const void *left, const void *right)
{
    const struct stack *a = *(struct stack *const *)left, *b = *(struct stack *const *)right;
    return DESCENDING(a->returned_bytes, b->returned_bytes);
}

/* Those that gave back all but the last few percent. */
static GPtrArray *main_returns(GPtrArray *kernel_stacks)
{
    GPtrArray *returns = g_ptr_array_copy(kernel_stacks, NULL, NULL);
    uint64_t all_bytes, bytes = 0;
    gint kept = 0;

    STACK_WITH_MOST(returns, returned_bytes, &all_bytes);
    g_ptr_array_sort(returns, by_returned_bytes);
    while ((double)bytes < (1 - RETURN_SHARE_MIN) * (double)all_bytes)
        saturated_add(&bytes, ((const struct stack *)returns->pdata[kept++])->returned_bytes);
    g_ptr_array_set_size(returns, kept);
    return returns;
}

void evidence_gather(struct evidence *evidence, const struct report *report,
                     const struct allocator *allocator)
{
    *evidence = (struct evidence){
        .report = report,
        .descriptor = allocator_descriptor_named(allocator->name),
        .symptoms = {.allocator = *allocator, .environment = ""},
    };
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        evidence->stacks[kind] = stacks_of(report->stacks[kind], allocator);
    evidence->symptoms.returns = main_returns(evidence->stacks[STACK_KERNEL]);
    add_processes(evidence);
    if (evidence->descriptor->infer_limits)
        evidence->descriptor->infer_limits(&evidence->symptoms);
    add_waits(evidence);
    add_sizes(evidence);
}

void evidence_clear(struct evidence *evidence)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        g_ptr_array_unref(evidence->stacks[kind]);
    g_ptr_array_unref(evidence->symptoms.returns);
}
