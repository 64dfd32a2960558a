/* Several of these are often true of the same waits, so each gain is scaled by how much of them its
 * remedy removes. */
#include "report/analysis/sharing_findings.h"

#include "report/analysis/holder_findings.h"
#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/model/sums.h"

/* The share of all waiting that a cause must explain. Freeing another thread's block needs less,
 * because it makes that thread wait about as long again. */
#define MAJOR_SHARE 0.5
#define FOREIGN_SHARE 0.15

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

    for (guint i = 0; i < locks->len; i++) {
        const struct lock *lock = &g_array_index(locks, struct lock, i);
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

bool find_few_arenas(const struct evidence *evidence, struct finding *finding,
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
    if (report_kernel_severity(evidence->report) == SEVERITY_SEVERE && symptoms->releases->len)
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

bool find_shared_manual_arena(const struct evidence *evidence, struct finding *finding,
                              struct remedy *remedy)
{
    const struct lock *busiest = find_shared_locks(evidence, ARENA_MANUAL, &finding->wait_ns);
    if (!busiest)
        return false;

    finding->gain_ns = gain_of(evidence, finding->wait_ns, BY_ARENAS);
    finding->evidence = intern_printf("%s of the waiting was in arenas that the program made "
                                      "itself (%u threads at \"%s\"), and no "
                                      "setting adds more of those.",
                                      percent_of(evidence, finding->wait_ns).text,
                                      busiest->allocating_threads, busiest->name);
    remedy->advice = intern_string("Make such an arena for each thread, or let these calls use a "
                                   "thread cache.");
    remedy->memory = intern_string(MEMORY_OF_MORE_ARENAS);
    return true;
}

bool find_small_thread_caches(const struct evidence *evidence, struct finding *finding,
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

bool find_above_thread_cache(const struct evidence *evidence, struct finding *finding,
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

    for (guint i = 0; i < evidence->stacks->len; i++) {
        const struct stack *stack = evidence->stacks->pdata[i];
        count += (double)stack->count * (double)stack->foreign_ns / (double)MAX(stack->wait_ns, 1);
    }
    return count;
}

bool find_cross_thread_free(const struct evidence *evidence, struct finding *finding,
                            struct remedy *remedy)
{
    const struct stack *worst = STACK_WITH_MOST(evidence->stacks, foreign_ns, &finding->wait_ns);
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
