/* What a report shows of one of its allocators, added up for the findings and for `tune`. */
#include "report/analysis/analysis.h"

#include <math.h>

#define RETURN_SHARE_MIN 0.05

enum {
    SPIN_MAX_NS = 10000, /* a wait that is longer than this has slept, and used no more CPU time */
    WAKE_MAX_NS = 3000,  /* a longer wake gave its CPU to the thread that it woke */
    LONG_WAIT_NS = 1000000,
    SAMPLES_TO_JUDGE = 10,         /* fewer fall where they do by chance */
    CLEARED_BYTES_PER_NS_MAX = 16, /* by the kernel, in pages that are touched */
    LARGE_BLOCK_BYTES = 256 << 10, /* the most that tcmalloc caches */
    QUOTA_PERIOD_NS = 100000000,   /* the default */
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

static GPtrArray *stacks_of(const GPtrArray *stacks, const struct allocator *allocator)
{
    GPtrArray *own = g_ptr_array_new();

    ptr_array_for_each(struct stack, stack, stacks)
        if (stack->allocator == allocator->label)
            g_ptr_array_add(own, stack);
    return own;
}

static void add_process(struct symptoms *symptoms, const struct report *report)
{
    array_for_each(const struct process, process, report->processes)
        if (!symptoms->process || process->threads > symptoms->process->threads)
            symptoms->process = process;
    symptoms->is_local = g_strcmp0(symptoms->process->host, g_get_host_name()) == 0;
    symptoms->is_main = symptoms->allocator.label == symptoms->allocator.name &&
                        allocator_names_include(report->allocator.name, symptoms->allocator.name);
    symptoms->peak_resident_bytes = report->kernel.peak_resident_bytes;
    symptoms->page_bytes = MAX(report->kernel.page_bytes, SMALLEST_PAGE_BYTES);
    symptoms->has_sparse_blocks =
        report->kernel.returned_bytes / CLEARED_BYTES_PER_NS_MAX > report->kernel.system_ns;
}

/* Of the time in waits and samples of a known size. */
static double share_of_blocks_above(const struct evidence *evidence, uint64_t bytes)
{
    const enum stack_kind kinds[] = {STACK_WAITER, STACK_CPU};
    uint64_t ns[2] = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        ptr_array_for_each(const struct stack, stack, evidence->stacks[kinds[i]])
            array_for_each(const struct size_range, range, stack->size_classes)
                saturated_add(&ns[range->min > bytes], range->known ? range->wait_ns : 0);
    return share_of(ns[true], saturated_sum(ns[false], ns[true]));
}

static bool has_aligned_blocks(const GPtrArray *kernel_stacks)
{
    uint64_t all = 0, aligned = 0;

    ptr_array_for_each(const struct stack, calls, kernel_stacks) {
        if (!(operation_flags(calls->operation_id) & OPERATION_ALLOCATES))
            continue;
        saturated_add(&all, calls->count);
        if (strstr(calls->operation, "align") || strstr(calls->operation, "valloc"))
            saturated_add(&aligned, calls->count);
    }
    return share_of(aligned, all) >= LEAST_SHARE;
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
        share_of(evidence->uncached_ns, evidence->wait_ns) <= 1 - LEAST_SHARE;
    evidence->cached_share = 1 - share_of_blocks_above(evidence, cache_max);
    evidence->several_pages_share = share_of_blocks_above(evidence, evidence->symptoms.page_bytes);
    evidence->symptoms.has_large_blocks =
        share_of_blocks_above(evidence, LARGE_BLOCK_BYTES) >= LEAST_SHARE;
}

/* A call that was made only a few times is a long hold, and no habit of the program. */
static bool is_maintenance(const struct stack *stack)
{
    return operation_flags(stack->operation_id) & OPERATION_MAINTAINS &&
           (!stack_lists[stack->kind].is_of_waits || stack->count >= WAITS_TO_JUDGE);
}

/* Shares a cost of the whole report out by a field of the stacks. */
static void split(const struct evidence *evidence, enum stack_kind kind, size_t field,
                  uint64_t whole_ns, uint64_t *ordinary_ns, uint64_t *maintenance_ns)
{
    uint64_t all, sums[2] = {0};

    stack_with_most(evidence->report->stacks[kind], field, &all);
    ptr_array_for_each(struct stack, stack, evidence->stacks[kind])
        saturated_add(&sums[is_maintenance(stack)], G_STRUCT_MEMBER(uint64_t, stack, (glong)field));
    *ordinary_ns = saturated_from_real(share_of(sums[false], all) * (double)whole_ns);
    saturated_add(maintenance_ns,
                  saturated_from_real(share_of(sums[true], all) * (double)whole_ns));
}

/* Moves waiting out of the collisions, as far as there is any. */
static void charge(uint64_t *waited_ns, enum account account, uint64_t ns)
{
    ns = MIN(ns, waited_ns[ACCOUNT_COLLISION]);
    waited_ns[ACCOUNT_COLLISION] -= ns;
    waited_ns[account] += ns;
}

static void add_waiting(struct evidence *evidence, double share)
{
    uint64_t *waited_ns = evidence->waited_ns, behind_ns = 0, within_ns = 0;

    waited_ns[ACCOUNT_COLLISION] = evidence->wait_ns;
    ptr_array_for_each(const struct stack, waiter, evidence->stacks[STACK_WAITER])
        saturated_add(&within_ns, is_maintenance(waiter) ? waiter->wait_ns : 0);
    ptr_array_for_each(const struct stack, holder, evidence->stacks[STACK_HOLDER])
        if (is_maintenance(holder))
            saturated_add(&behind_ns, saturated_difference(holder->wait_ns, holder->preempted_ns));
    charge(waited_ns, ACCOUNT_MAINTENANCE, MAX(behind_ns, within_ns));

    ptr_array_for_each(const struct stack, holder, evidence->stacks[STACK_HOLDER]) {
        /* In a stack that mostly lost its CPU, the rest may be holds where that went unnoticed. */
        bool is_own_doing = holder->long_ns > holder->preempted_ns;
        charge(waited_ns, ACCOUNT_SCHEDULER, holder->preempted_ns);
        if (is_maintenance(holder))
            continue;
        charge(waited_ns, ACCOUNT_SYSTEM_CALL,
               MIN(holder->kernel_ns, saturated_difference(holder->wait_ns, holder->preempted_ns)));
        charge(waited_ns, ACCOUNT_LONG_HOLD,
               is_own_doing ? saturated_difference(holder->long_ns, holder->kernel_ns) : 0);
    }
    charge(waited_ns, ACCOUNT_SCHEDULER,
           saturated_from_real(share * (double)evidence->report->totals.ready_ns));
}

/* The CPU time of spinning, sleeping and waking: as sampled, or else from the waits' lengths. */
static double locking_ns(const struct report *report)
{
    const struct totals *totals = &report->totals;
    double ns = MIN((double)totals->wake_ns, (double)totals->wake_count * WAKE_MAX_NS);

    if (report->cpu.measured && report->cpu.samples >= WAITS_TO_JUDGE)
        return (double)report->cpu.locking_ns;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        ns += (double)totals->histogram[i] * (double)MIN(histogram_start_ns(i), SPIN_MAX_NS);
    return ns;
}

static double long_waits_ns(const struct totals *totals)
{
    double ns = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (histogram_start_ns(i) >= LONG_WAIT_NS)
            ns += (double)totals->histogram[i] * (double)histogram_start_ns(i);
    return ns;
}

/* A CPU that a waiter leaves goes to another thread if there is one. So waiting is lost time only
 * as far as CPUs stood idle, and in the CPU time that it takes. The report has some figures only
 * for all allocators together, so each gets its share. */
static void add_accounts(struct evidence *evidence)
{
    const struct report *report = evidence->report;
    const struct process *process = evidence->symptoms.process;
    struct cpu_cost cost = report_cpu_cost(report);
    uint64_t *waited_ns = evidence->waited_ns, *lost_ns = evidence->lost_ns, all_waits_ns;
    double cpus = process->cpu_quota ? MIN(process->cpu_quota / 1e3, process->cpus) : process->cpus;
    double room_ns = cpus * (double)process->duration_ns;
    uint64_t idle_ns =
        saturated_from_real(room_ns - (double)process->cpu_ns - (double)process->others_cpu_ns);

    STACK_WITH_MOST(report->stacks[STACK_WAITER], wait_ns, &all_waits_ns);
    double share = share_of(evidence->wait_ns, all_waits_ns);
    add_waiting(evidence, share);
    uint64_t unscheduled_ns = waited_ns[ACCOUNT_SCHEDULER];
    waited_ns[ACCOUNT_COLLISION] += unscheduled_ns;
    waited_ns[ACCOUNT_SCHEDULER] = 0;
    /* The scheduler's counters leave out the time for which a thread is throttled, so long waits
     * with no other cause count too. That time is at most a period for each thread, each time. */
    uint64_t explained_ns = evidence->wait_ns - waited_ns[ACCOUNT_COLLISION];
    double stopped_ns =
        fmax((double)unscheduled_ns, share * long_waits_ns(&report->totals) - (double)explained_ns);
    charge(waited_ns, ACCOUNT_QUOTA,
           saturated_from_real(fmin(stopped_ns, (double)process->throttled_periods *
                                                    process->threads * QUOTA_PERIOD_NS)));
    /* With a CPU to spare, a thread that was slow to get one is part of the cost of a collision. */
    idle_ns = (double)idle_ns <= (1 - CPUS_FULL) * room_ns ? 0 : idle_ns;
    if (!idle_ns)
        charge(waited_ns, ACCOUNT_SCHEDULER,
               saturated_difference(unscheduled_ns, waited_ns[ACCOUNT_QUOTA]));
    for (enum account each = 0; each < ACCOUNTS; each++)
        lost_ns[each] =
            saturated_from_real(share_of(idle_ns, all_waits_ns) * (double)waited_ns[each]);
    /* A quota stops the threads while the CPUs have time. */
    lost_ns[ACCOUNT_QUOTA] = waited_ns[ACCOUNT_QUOTA];

    double spin_ns = share * locking_ns(report);
    double maintaining = share_of(waited_ns[ACCOUNT_MAINTENANCE], evidence->wait_ns);
    saturated_add(&lost_ns[ACCOUNT_MAINTENANCE], saturated_from_real(spin_ns * maintaining));
    saturated_add(&lost_ns[ACCOUNT_COLLISION], saturated_from_real(spin_ns * (1 - maintaining)));
    split(evidence, STACK_KERNEL, offsetof(struct stack, returned_bytes), cost.kernel_ns,
          &lost_ns[ACCOUNT_KERNEL], &lost_ns[ACCOUNT_MAINTENANCE]);
    if (report->cpu.samples < SAMPLES_TO_JUDGE)
        return;
    split(evidence, STACK_CPU, offsetof(struct stack, wait_ns), cost.own_ns, &lost_ns[ACCOUNT_WORK],
          &lost_ns[ACCOUNT_MAINTENANCE]);
    /* Short processes have no stacks. */
    if (!report->stacks[STACK_CPU]->len && evidence->symptoms.is_main)
        lost_ns[ACCOUNT_WORK] = cost.own_ns;
}

static const struct stack *worst_maintenance(const struct evidence *evidence)
{
    const struct stack *worst = NULL;

    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        ptr_array_for_each(const struct stack, stack, evidence->stacks[kind])
            if (is_maintenance(stack) && (!worst || stack->wait_ns > worst->wait_ns))
                worst = stack;
    return worst;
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
    struct symptoms *symptoms = &evidence->symptoms;

    *evidence = (struct evidence){
        .report = report,
        .symptoms = {*allocator, .descriptor = allocator_descriptor_named(allocator->name)},
    };
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        evidence->stacks[kind] = stacks_of(report->stacks[kind], allocator);
    STACK_WITH_MOST(evidence->stacks[STACK_WAITER], count, &evidence->count);
    STACK_WITH_MOST(evidence->stacks[STACK_WAITER], wait_ns, &evidence->wait_ns);
    symptoms->returns = main_returns(evidence->stacks[STACK_KERNEL]);
    symptoms->has_aligned_blocks = has_aligned_blocks(evidence->stacks[STACK_KERNEL]);
    add_process(symptoms, report);
    if (symptoms->descriptor->infer_settings)
        symptoms->descriptor->infer_settings(symptoms);
    add_accounts(evidence);
    add_sizes(evidence);
    evidence->worst_maintenance = worst_maintenance(evidence);
}

void evidence_clear(struct evidence *evidence)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        g_ptr_array_unref(evidence->stacks[kind]);
    g_ptr_array_unref(evidence->symptoms.returns);
}
