/* Finds the causes of what a report shows, each with its evidence and one thing to try. */
#include "report/analysis/analysis.h"

#include <math.h>
#include <string.h>

#include "report/display/display.h"

/* The findings on memory that an allocator gives back and then takes again. */

#define RETURNED_SHARE 0.2 /* of all that was given back */

static enum finding_kind kind_of(const struct evidence *evidence, const struct stack *stack)
{
    if (evidence->descriptor->return_kind)
        return evidence->descriptor->return_kind(stack);
    return stack->call == intern_string("munmap") ? FINDING_MMAP_PER_BLOCK : FINDING_EAGER_PURGE;
}

/* "trimming the heap" and so on. */
static const char *return_activity(const struct evidence *evidence, const struct stack *stack)
{
    static const char *const activities[FINDING_KINDS] = {
        [FINDING_HEAP_TRIMMING] = "trimming the heap",
        [FINDING_MMAP_PER_BLOCK] = "unmapping blocks that each had a mapping of their own",
        [FINDING_EAGER_PURGE] = "purging free pages",
    };
    return activities[kind_of(evidence, stack)];
}

/* Advises on the memory that these stacks give back. The one with the most comes first. */
static void advise_on_returns(const struct evidence *evidence, GPtrArray *returns,
                              struct remedy *remedy)
{
    const struct stack *first = returns->pdata[0];
    struct symptoms symptoms = evidence->symptoms;

    symptoms.returns = returns;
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

static bool find_returned_memory(const struct evidence *evidence, struct finding *finding,
                                 struct remedy *remedy)
{
    enum finding_kind kind = finding_kind_of(finding);
    const struct report *report = evidence->report;
    const GPtrArray *all = evidence->symptoms.returns;
    g_autoptr(GPtrArray) returns = g_ptr_array_new();
    uint64_t bytes = 0, calls = 0, attributed_bytes, attributed_calls;

    /* The advice is for all of them, with this finding's worst first. */
    ptr_array_for_each(struct stack, stack, all) {
        g_ptr_array_insert(returns, !bytes && kind_of(evidence, stack) == kind ? 0 : -1, stack);
        if (kind_of(evidence, stack) == kind) {
            saturated_add(&bytes, stack->returned_bytes);
            saturated_add(&calls, stack->count);
        }
    }
    STACK_WITH_MOST(report->stacks[STACK_KERNEL], returned_bytes, &attributed_bytes);
    double share = (double)bytes / (double)MAX(attributed_bytes, 1);
    if (!report_kernel_matters(report) || share < RETURNED_SHARE)
        return false;

    uint64_t cost_ns = saturated_from_real(share * (double)report_kernel_cost_ns(report));
    /* The calls that have no stack, from before recording began, are taken to be like the rest. */
    STACK_WITH_MOST(report->stacks[STACK_KERNEL], count, &attributed_calls);
    bytes = saturated_from_real(
        round(share * (double)MAX(report->kernel.returned_bytes, attributed_bytes)));
    calls = saturated_from_real(round((double)calls / (double)MAX(attributed_calls, 1) *
                                      (double)MAX(report->kernel.count, attributed_calls)));
    finding->wait_ns = saturated_from_real(share * (double)evidence->kernel_ns);
    finding->gain_ns = saturated_sum(cost_ns, MIN(finding->wait_ns, evidence->idle_ns));
    finding->evidence = intern_printf(
        "By %s, %s gave %s back to the kernel in %s, while at most %s was resident. Giving it back "
        "and taking it again cost about %s. The largest source was %s.",
        return_activity(evidence, returns->pdata[0]), evidence->symptoms.allocator.name,
        words_bytes(bytes).text, words_count_of(calls, "system call").text,
        words_bytes(report->kernel.peak_resident_bytes).text, words_duration(cost_ns).text,
        words_call_site(returns->pdata[0]));
    advise_on_returns(evidence, returns, remedy);
    return true;
}

/* The findings on why a lock stayed held. */

/* A long hold is followed by slow hand-offs, which are not counted as its own. */
#define LONG_HOLD_SHARE 0.25
#define SHORTAGE_SHARE 0.5

static bool is_same_call(const struct stack *a, const struct stack *b)
{
    return a->operation == b->operation && a->frames->len == b->frames->len &&
           (!a->frames->len ||
            memcmp(a->frames->pdata, b->frames->pdata, a->frames->len * sizeof(void *)) == 0);
}

/* The system calls that took longest in the holder's own call, or NULL. */
static struct stack *slowest_calls_of(const struct evidence *evidence, const struct stack *holder)
{
    ptr_array_for_each(struct stack, calls, evidence->stacks[STACK_KERNEL])
        if (is_same_call(calls, holder))
            return calls;
    return NULL;
}

/* Returns what the holder was doing, or NULL. It advises if that has a cure. */
static const char *explain_hold(const struct evidence *evidence, const struct stack *holder,
                                struct remedy *remedy)
{
    if (holder->kernel_ns < holder->long_ns / 2)
        return evidence->descriptor->explain_hold
                   ? evidence->descriptor->explain_hold(remedy, &evidence->symptoms, holder)
                   : NULL;

    struct stack *calls = slowest_calls_of(evidence, holder);
    if (!calls)
        return "in system calls";
    if (!calls->returned_bytes)
        return intern_printf("getting memory from the kernel with %s", calls->call);
    g_autoptr(GPtrArray) returns = g_ptr_array_new();
    g_ptr_array_add(returns, calls);
    advise_on_returns(evidence, returns, remedy);
    return intern_printf("%s with %s", return_activity(evidence, calls), calls->call);
}

static bool find_long_holder(const struct evidence *evidence, struct finding *finding,
                             struct remedy *remedy)
{
    const struct stack *worst = NULL;

    ptr_array_for_each(const struct stack, holder, evidence->stacks[STACK_HOLDER])
        if (holder->long_ns > holder->preempted_ns && (!worst || holder->long_ns > worst->long_ns))
            worst = holder;
    if (!worst || !evidence_explains(evidence, evidence->long_ns, LONG_HOLD_SHARE))
        return false;

    const char *activity = explain_hold(evidence, worst, remedy);
    finding->wait_ns = evidence->long_ns;
    finding->gain_ns = MAX(MIN(evidence->long_ns, evidence->idle_ns), worst->max_wait_ns);
    finding->evidence =
        intern_printf("%s held a lock for up to %s at a time, which caused %s of the waiting.%s",
                      words_call_site(worst), words_duration(worst->max_wait_ns).text,
                      words_percent(worst->long_ns, evidence->wait_ns).text,
                      activity ? intern_printf(" It was %s.", activity) : "");
    if (remedy->advice)
        return true;
    if (operation_flags(worst->operation_id) & OPERATION_MAINTAINS) {
        remedy->advice = intern_printf(
            "Try calling %s less often, or when the other threads are idle.", worst->operation);
        remedy->memory = intern_string("It costs only the memory that such a call gives back.");
    } else {
        remedy->advice = intern_string("Try keeping that call's blocks for reuse, or doing its "
                                       "work in smaller steps.");
        remedy->memory = intern_string("Blocks that are kept stay resident.");
    }
    return true;
}

/* Whether most of the waiting was for want of a CPU. */
static bool cpus_were_short(const struct evidence *evidence)
{
    return evidence_explains(evidence, saturated_sum(evidence->preempted_ns, evidence->ready_ns),
                             SHORTAGE_SHARE);
}

static bool find_preempted_holder(const struct evidence *evidence, struct finding *finding,
                                  struct remedy *remedy)
{
    if (!cpus_were_short(evidence))
        return false;

    finding->wait_ns =
        MIN(saturated_sum(evidence->preempted_ns, evidence->ready_ns), evidence->wait_ns);
    /* A CPU that a waiter leaves goes to another thread, so there is little to win. With this gain
     * the finding leads unless another cause costs enough to matter by itself. */
    finding->gain_ns = saturated_from_real(MODERATE_LOSS * (double)evidence->cpu_ns);
    finding->evidence = intern_printf(
        "There were too few CPUs (%s, %s): %s of the waiting was behind threads that lost their "
        "CPU with a lock held, and %s was for a thread that had been woken but got no CPU.",
        words_count_of(evidence->symptoms.threads, "thread").text,
        words_count_of(evidence->symptoms.cpus, "CPU").text,
        words_percent(evidence->preempted_ns, evidence->wait_ns).text,
        words_percent(evidence->ready_ns, evidence->wait_ns).text);
    remedy->advice = intern_string("Try fewer busy threads, or more CPUs free of other work.");
    remedy->memory = intern_string("It costs no memory.");
    return true;
}

/* Several of these are often true of the same waits, so each gain is scaled by how much of them its
 * remedy removes. */

/* The share of all waiting that a cause must explain. Freeing another thread's block needs less,
 * because it makes that thread wait about as long again. */
#define MAJOR_SHARE 0.5
#define FOREIGN_SHARE 0.15

#define TRIMMING_PERCENT 10 /* of the CPU time, from which more arenas are not advised */

/* What a remedy removes. Threads with an arena each never meet; a cache still has to be filled and
 * emptied; and neither helps much with blocks that pass from one thread to another. */
#define BY_ARENAS 1.0
#define BY_HANDING_BACK 0.9
#define BY_CACHING 0.8
#define OF_FOREIGN_FREES 0.25

static double share_of(const struct evidence *evidence, uint64_t wait_ns)
{
    return MIN((double)wait_ns / (double)MAX(evidence->wait_ns, 1), 1);
}

static struct words percent_of(const struct evidence *evidence, uint64_t wait_ns)
{
    return words_percent(wait_ns, evidence->wait_ns);
}

static double foreign_share(const struct evidence *evidence)
{
    return MIN(2 * share_of(evidence, evidence->foreign_ns), 1);
}

/* What it would win if threads met no more. Waiting costs only while a CPU is free to use, and what
 * is due to the holders or to the scheduler is theirs. */
static double gain_of_all(const struct evidence *evidence)
{
    double others_ns = (double)MAX(evidence->long_ns, evidence->kernel_ns) +
                       (double)evidence->preempted_ns + (double)evidence->ready_ns;
    double asleep_ns = (double)evidence->wait_ns - others_ns - (double)evidence->overhead_ns;

    return (double)evidence->overhead_ns +
           (cpus_were_short(evidence) ? 0 : CLAMP(asleep_ns, 0, (double)evidence->idle_ns));
}

/* For the waits of a finding whose remedy leaves the frees of other threads' blocks. */
static uint64_t gain_of(const struct evidence *evidence, uint64_t wait_ns, double removed)
{
    return saturated_from_real(gain_of_all(evidence) * share_of(evidence, wait_ns) * removed *
                               (1 - (1 - OF_FOREIGN_FREES) * foreign_share(evidence)));
}

/* The default limit gives each CPU several arenas. If the CPUs are short even so, the threads that
 * run at one time meet only now and then. Tracing makes far more of those spins than they cost
 * without it, so only the sleeps count. */
static uint64_t gain_of_more_arenas(const struct evidence *evidence, uint64_t wait_ns,
                                    bool is_lowered)
{
    bool spinning_counts = is_lowered || !cpus_were_short(evidence);
    return gain_of(evidence, wait_ns, BY_ARENAS * (spinning_counts ? 1 : evidence->sleeping_share));
}

/* Adds up the waiting where several threads came to allocate, in arenas of one kind. Returns the
 * lock with the most, or NULL unless that is most of the waiting. */
static const struct lock *find_shared_locks(const struct evidence *evidence, enum arena_kind kind,
                                            uint64_t *wait_ns)
{
    const struct allocator_descriptor *descriptor = evidence->descriptor;
    const GArray *locks = evidence->report->locks;
    const struct lock *busiest = NULL;

    array_for_each(const struct lock, lock, locks) {
        enum arena_kind own = lock->arena && descriptor->arena_kind
                                  ? descriptor->arena_kind(&evidence->symptoms, lock->arena - 1)
                                  : ARENA_AUTOMATIC;
        if (lock->allocator != evidence->symptoms.allocator.label || own != kind ||
            lock->allocating_threads < 2)
            continue;
        saturated_add(wait_ns, lock->wait_ns);
        busiest = busiest ? busiest : lock;
    }
    return evidence->count >= WAITS_TO_JUDGE && evidence_explains(evidence, *wait_ns, MAJOR_SHARE)
               ? busiest
               : NULL;
}

static bool find_few_arenas(const struct evidence *evidence, struct finding *finding,
                            struct remedy *remedy)
{
    const struct symptoms *symptoms = &evidence->symptoms;
    const struct allocator *allocator = &symptoms->allocator;
    const struct lock *busiest = find_shared_locks(evidence, ARENA_AUTOMATIC, &finding->wait_ns);
    bool is_lowered = allocator->arena_limit < allocator->arena_default;
    unsigned arenas = symptoms_arenas_wanted(symptoms);

    if (!busiest || !arenas || !evidence->descriptor->advise_more_arenas)
        return false;
    /* A new thread reuses the arena of one that has ended, which looks like sharing. So if the
     * limit was not lowered and frees of other threads' blocks explain the waiting, blame those. */
    if (!is_lowered && evidence_explains(evidence, evidence->foreign_ns, FOREIGN_SHARE))
        return false;
    /* Each further arena would give back and take again pages of its own. */
    if (cpu_cost_reaches(report_kernel_cost_ns(evidence->report), evidence->cpu_ns,
                         TRIMMING_PERCENT) &&
        symptoms->returns->len)
        return false;

    finding->gain_ns = gain_of_more_arenas(evidence, finding->wait_ns, is_lowered);
    finding->evidence = intern_printf(
        "%s share %s (an arena is a separately locked part of the heap): %s of the waiting was at "
        "locks where several threads allocate, such as the %u at \"%s\".",
        words_count_of(symptoms->threads, "thread").text,
        words_count_of(allocator->arena_limit, "arena").text,
        percent_of(evidence, finding->wait_ns).text, busiest->allocating_threads, busiest->name);
    evidence->descriptor->advise_more_arenas(remedy, symptoms, arenas);
    return true;
}

static bool find_shared_manual_arena(const struct evidence *evidence, struct finding *finding,
                                     struct remedy *remedy)
{
    const struct lock *busiest = find_shared_locks(evidence, ARENA_MANUAL, &finding->wait_ns);
    if (!busiest)
        return false;

    finding->gain_ns = gain_of(evidence, finding->wait_ns, BY_ARENAS);
    finding->evidence = intern_printf(
        "%s of the waiting was in arenas that the program made itself (%u threads at \"%s\"), and "
        "no setting adds more of those.",
        percent_of(evidence, finding->wait_ns).text, busiest->allocating_threads, busiest->name);
    remedy->advice = intern_string("Make such an arena for each thread, or let these calls use a "
                                   "thread cache.");
    remedy->memory = intern_string(MEMORY_OF_MORE_ARENAS);
    return true;
}

static bool find_small_thread_caches(const struct evidence *evidence, struct finding *finding,
                                     struct remedy *remedy)
{
    finding->wait_ns = evidence->wait_ns - MIN(evidence->uncached_ns, evidence->wait_ns);
    if (evidence->count - MIN(evidence->uncached_count, evidence->count) < WAITS_TO_JUDGE ||
        evidence_explains(evidence, evidence->long_ns, MAJOR_SHARE) ||
        !evidence_explains(evidence, finding->wait_ns, MAJOR_SHARE) ||
        !evidence->descriptor->advise_more_blocks_cached)
        return false;

    finding->gain_ns = gain_of(evidence, finding->wait_ns, BY_CACHING);
    finding->evidence =
        intern_printf("The caches of the %s hold too few blocks: %s of the waiting was for sizes "
                      "that a thread's own cache could supply without a lock.",
                      words_count_of(evidence->symptoms.threads, "thread").text,
                      percent_of(evidence, finding->wait_ns).text);
    evidence->descriptor->advise_more_blocks_cached(remedy, &evidence->symptoms);
    return remedy->advice != NULL;
}

static bool find_above_thread_cache(const struct evidence *evidence, struct finding *finding,
                                    struct remedy *remedy)
{
    const struct allocator *allocator = &evidence->symptoms.allocator;

    /* During a long hold calls of every size wait, so a cache would not help. */
    if (evidence->uncached_count < WAITS_TO_JUDGE ||
        evidence_explains(evidence, evidence->long_ns, MAJOR_SHARE) ||
        !evidence_explains(evidence, evidence->uncached_ns, MAJOR_SHARE))
        return false;

    finding->wait_ns = evidence->uncached_ns;
    finding->gain_ns = gain_of(evidence, finding->wait_ns, BY_CACHING);
    finding->evidence = intern_printf("%s of the waiting was for blocks too large for a thread's "
                                      "own cache (over %s bytes), most of all %s.",
                                      percent_of(evidence, finding->wait_ns).text,
                                      words_count(allocator->thread_cache_max).text,
                                      words_size_range(&evidence->worst_uncached).text);
    if (evidence->descriptor->advise_larger_blocks_cached)
        evidence->descriptor->advise_larger_blocks_cached(remedy, &evidence->symptoms);
    if (!remedy->advice) {
        remedy->advice = intern_printf("Keep a pool of these blocks and reuse them: no setting "
                                       "makes this version of %s cache them.",
                                       allocator->name);
        remedy->memory = intern_string("The blocks in the pool stay resident.");
    }
    return true;
}

/* A stack has only the time of such waits, so each is taken to be of the stack's mean length. */
static double foreign_count(const struct evidence *evidence)
{
    double count = 0;

    ptr_array_for_each(const struct stack, stack, evidence->stacks[STACK_WAITER])
        count += (double)stack->count * (double)stack->foreign_ns / (double)MAX(stack->wait_ns, 1);
    return count;
}

static bool find_cross_thread_free(const struct evidence *evidence, struct finding *finding,
                                   struct remedy *remedy)
{
    const struct stack *worst =
        STACK_WITH_MOST(evidence->stacks[STACK_WAITER], foreign_ns, &finding->wait_ns);
    if (foreign_count(evidence) < WAITS_TO_JUDGE ||
        !evidence_explains(evidence, finding->wait_ns, FOREIGN_SHARE))
        return false;

    finding->gain_ns =
        saturated_from_real(gain_of_all(evidence) * foreign_share(evidence) * BY_HANDING_BACK);
    finding->evidence =
        intern_printf("%s of the waiting was to free blocks that another thread allocated. The "
                      "largest source was %s.",
                      percent_of(evidence, finding->wait_ns).text, words_call_site(worst));
    remedy->advice = intern_string("Try passing each block back to the thread that allocated it, "
                                   "to be reused or freed there.");
    remedy->memory = intern_string("The blocks on their way back stay resident.");
    return true;
}

/* Returns whether the evidence shows its cause. If so, it has filled in the finding's `evidence`,
 * `wait_ns` and `gain_ns`, and the remedy's advice. */
typedef bool finder(const struct evidence *evidence, struct finding *finding,
                    struct remedy *remedy);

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
    [FINDING_HEAP_TRIMMING] = {find_returned_memory, false},
    [FINDING_MMAP_PER_BLOCK] = {find_returned_memory, false},
    [FINDING_EAGER_PURGE] = {find_returned_memory, false},
    [FINDING_SMALL_THREAD_CACHES] = {find_small_thread_caches, true},
    [FINDING_SHARED_MANUAL_ARENA] = {find_shared_manual_arena, true},
};

static void add_findings_on(struct report *report, const struct allocator *allocator)
{
    struct evidence evidence;
    evidence_gather(&evidence, report, allocator);
    uint64_t attributed_ns;
    STACK_WITH_MOST(report->stacks[STACK_WAITER], wait_ns, &attributed_ns);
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
    array_for_each(const struct allocator, allocator, report->allocators)
        add_findings_on(report, allocator);
    report_rank(report, report->sort);
}
