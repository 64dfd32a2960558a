/* Finds the causes of what a report shows, each with its evidence and one thing to try. */
#include "report/analysis/analysis.h"

#include <inttypes.h>
#include <math.h>

#include "report/display/display.h"

#define IN(account) (1u << ACCOUNT_##account)
#define MEETING (IN(COLLISION) | IN(SCHEDULER))
#define RETURNING (IN(KERNEL) | IN(SYSTEM_CALL))

/* What a finder gets from its row of the table, and fills in. */
struct cause {
    enum finding_kind kind;
    unsigned accounts; /* whose time it costs */
    double share;      /* of that time; at first 1 */
    uint64_t wait_ns;  /* that it explains; 0 for that share of the accounts' waiting */
    struct remedy remedy;
    const char *in_code; /* a change to the program that cures it too, as "Try" goes on */
};

static uint64_t sum_of(const uint64_t *ns, unsigned accounts)
{
    uint64_t sum = 0;

    for (enum account each = 0; each < ACCOUNTS; each++)
        saturated_add(&sum, accounts >> each & 1 ? ns[each] : 0);
    return sum;
}

static struct words percent_of_waiting(const struct evidence *evidence, uint64_t wait_ns)
{
    return words_percent(wait_ns, evidence->wait_ns);
}

/* Whether this is much of a waiting that matters. */
static bool is_much_waiting(const struct evidence *evidence, uint64_t wait_ns)
{
    return report_lock_severity(evidence->report) >= SEVERITY_MODERATE &&
           share_of(wait_ns, evidence->report->totals.wait_ns) >= LEAST_SHARE;
}

static bool costs_much(const struct evidence *evidence, unsigned accounts)
{
    unsigned cpu = accounts & (IN(KERNEL) | IN(WORK) | IN(MAINTENANCE));

    return is_much_waiting(evidence, sum_of(evidence->waited_ns, accounts)) ||
           (report_cpu_severity(evidence->report) >= SEVERITY_MODERATE &&
            share_of(sum_of(evidence->lost_ns, cpu), report_cpu_cost(evidence->report).all_ns) >=
                LEAST_SHARE);
}

/* For a cause that these waits show. A call that no longer takes the lock also spares the one that
 * would have waited behind it, so they count twice. */
static bool explains_meeting(const struct evidence *evidence, struct cause *cause, uint64_t count,
                             uint64_t wait_ns)
{
    cause->wait_ns = wait_ns;
    cause->share = MIN(2 * share_of(wait_ns, evidence->wait_ns), 1);
    return count >= WAITS_TO_JUDGE && is_much_waiting(evidence, wait_ns);
}

static void advise(advisor *hook, const struct evidence *evidence, struct cause *cause)
{
    if (hook)
        hook(&cause->remedy, &evidence->symptoms);
}

/* What the user did. Each finder returns its evidence, or NULL if there is none. */

static const char *find_no_room(const struct evidence *evidence, struct cause *cause)
{
    const struct symptoms *symptoms = &evidence->symptoms;
    uint64_t failures = symptoms->process->failed_heaps;

    if (symptoms->descriptor != &glibc_descriptor || failures < WAITS_TO_JUDGE ||
        share_of(failures, evidence->report->kernel.count) < LEAST_SHARE ||
        !costs_much(evidence, cause->accounts))
        return NULL;
    cause->remedy.advice = intern_string("Try a higher limit on the address space (ulimit -v).");
    if (symptoms->allocator.arena_limit != 1)
        remedy_change(&cause->remedy, symptoms, symptoms->descriptor->arenas_key, 1);
    remedy_try(&cause->remedy, ", or a higher limit on the address space (ulimit -v).",
               MEMORY_OF_NONE);
    return intern_printf("glibc failed %s to reserve the 64 MiB of address space for an arena. A "
                         "thread that has none tries again in each call, and maps each block.",
                         words_count_of(failures, "time").text);
}

static bool has_effect(const struct evidence *evidence, const struct costly_setting *setting)
{
    const char *version = evidence->symptoms.allocator.version;
    int64_t value = symptoms_setting(&evidence->symptoms, setting->key, INT64_MIN);

    return value >= setting->min && value <= setting->max &&
           (!version || !setting->since || version_at_least(version, setting->since)) &&
           (!setting->before || !version_at_least(version, setting->before)) &&
           (setting->cost != COSTS_KERNEL || !evidence->symptoms.returns_by_design) &&
           (setting->cost != COSTS_LOCKS || evidence->cached_share >= LEAST_SHARE);
}

static const char *find_costly_settings(const struct evidence *evidence, struct cause *cause)
{
    static const struct {
        unsigned shown_by, costs;
        const char *memory;
    } accounts[] = {
        [COSTS_WORK] = {IN(WORK), IN(WORK) | MEETING, MEMORY_OF_NONE},
        [COSTS_LOCKS] = {IN(WORK) | MEETING, IN(WORK) | MEETING,
                         "Each thread keeps up to a few MiB of free blocks."},
        [COSTS_KERNEL] = {RETURNING, IN(WORK) | RETURNING, MEMORY_OF_KEEPING},
    };
    const struct symptoms *symptoms = &evidence->symptoms;
    const struct costly_setting *each = symptoms->descriptor->costly_settings;
    g_autoptr(GString) text = g_string_new(NULL);
    enum setting_cost most = COSTS_WORK;

    for (; each && each->key; each++) {
        if (!has_effect(evidence, each) || !costs_much(evidence, accounts[each->cost].shown_by))
            continue;
        cause->accounts |= accounts[each->cost].costs;
        most = MAX(most, each->cost);
        symptoms->descriptor->set(&cause->remedy, symptoms, each->key, each->usual);
        g_string_append_printf(text, "%s%s is %" PRId64 ", which %s", text->len ? "; and " : "",
                               each->key, symptoms_setting(symptoms, each->key, 0), each->effect);
    }
    remedy_try(&cause->remedy, ", to go back to the default.", accounts[most].memory);
    return cause->remedy.advice ? intern_printf("The cause is probably a setting: %s's %s.",
                                                symptoms->allocator.name, text->str)
                                : NULL;
}

static const char *find_costly_call(const struct evidence *evidence, struct cause *cause)
{
    const struct stack *worst = evidence->worst_maintenance;

    if (!worst || !costs_much(evidence, cause->accounts))
        return NULL;
    cause->remedy.advice = intern_printf("Try calling %s less often.", worst->operation);
    cause->remedy.memory = intern_string("It costs no memory, unless those calls give some back.");
    return intern_printf("Calls that trim or inspect the heap cost %s, most of all %s.",
                         words_duration(evidence->lost_ns[ACCOUNT_MAINTENANCE]).text,
                         words_call_site(worst));
}

static const char *find_cpu_limit(const struct evidence *evidence, struct cause *cause)
{
    const struct process *process = evidence->symptoms.process;

    if (!costs_much(evidence, cause->accounts))
        return NULL;
    cause->remedy.advice = intern_printf("Try a higher CPU limit, or no more than %s.",
                                         words_count_of(process->cpus, "busy thread").text);
    return intern_printf("The cgroup's quota of %g CPUs ran out in %s. Much of the waiting was "
                         "probably behind threads that were throttled with a lock held.",
                         process->cpu_quota / 1e3,
                         words_count_of(process->throttled_periods, "period").text);
}

/* Memory that an allocator gives back and then takes again. */

static enum finding_kind kind_of(const struct evidence *evidence, const struct stack *stack)
{
    if (evidence->symptoms.descriptor->return_kind)
        return evidence->symptoms.descriptor->return_kind(&evidence->symptoms, stack);
    return stack->call == intern_string("munmap") ? FINDING_MMAP_PER_BLOCK : FINDING_EAGER_PURGE;
}

static const char *return_activity(enum finding_kind kind)
{
    return kind == FINDING_HEAP_TRIMMING ? "trimming the heap"
           : kind == FINDING_EAGER_PURGE ? "purging free pages"
                                         : "unmapping blocks that each had a mapping of their own";
}

/* The stack that gave back most comes first. */
static void advise_on_returns(const struct evidence *evidence, GPtrArray *returns,
                              struct cause *cause)
{
    const struct stack *first = returns->pdata[0];
    struct symptoms symptoms = evidence->symptoms;

    symptoms.returns = returns;
    if (symptoms.descriptor->advise_keeping_memory)
        symptoms.descriptor->advise_keeping_memory(&cause->remedy, &symptoms);
    cause->in_code = operation_flags(first->operation_id) & OPERATION_MAINTAINS
                         ? intern_printf("calling %s less often", first->operation)
                         : "keeping these blocks to use them again";
}

static const char *find_returned_memory(const struct evidence *evidence, struct cause *cause)
{
    const struct report *report = evidence->report;
    g_autoptr(GPtrArray) returns = g_ptr_array_new();
    uint64_t bytes = 0, calls = 0, all_bytes, all_calls;

    /* The advice is for all of them, with this finding's worst first. */
    ptr_array_for_each(struct stack, stack, evidence->symptoms.returns) {
        bool is_of_kind = kind_of(evidence, stack) == cause->kind;
        g_ptr_array_insert(returns, !bytes && is_of_kind ? 0 : -1, stack);
        saturated_add(&bytes, is_of_kind ? stack->returned_bytes : 0);
        saturated_add(&calls, is_of_kind ? stack->count : 0);
    }
    STACK_WITH_MOST(report->stacks[STACK_KERNEL], returned_bytes, &all_bytes);
    STACK_WITH_MOST(report->stacks[STACK_KERNEL], count, &all_calls);
    cause->share = share_of(bytes, all_bytes);
    if (!report_kernel_matters(report) || cause->share < LEAST_SHARE)
        return NULL;
    advise_on_returns(evidence, returns, cause);
    /* The calls that have no stack, from before recording began, are taken to be like the rest. */
    bytes = saturated_from_real(round(cause->share * (double)report->kernel.returned_bytes));
    calls = saturated_from_real(round(share_of(calls, all_calls) * (double)report->kernel.count));
    return intern_printf(
        "By %s, %s gave %s back to the kernel in %s, while at most %s was resident. Giving it back "
        "and taking it again cost about %s. The largest source was %s.",
        return_activity(cause->kind), evidence->symptoms.allocator.name, words_bytes(bytes).text,
        words_count_of(calls, "system call").text,
        words_bytes(report->kernel.peak_resident_bytes).text,
        words_duration(saturated_from_real(cause->share * (double)report_kernel_cost_ns(report)))
            .text,
        words_call_site(returns->pdata[0]));
}

/* Why a lock stayed held. */

static bool is_same_call(const struct stack *a, const struct stack *b)
{
    return a->operation == b->operation && a->frames->len == b->frames->len &&
           (!a->frames->len ||
            memcmp(a->frames->pdata, b->frames->pdata, a->frames->len * sizeof(void *)) == 0);
}

/* Returns what the holder was doing, or NULL. It advises if that has a cure. */
static const char *explain_hold(const struct evidence *evidence, const struct stack *holder,
                                struct cause *cause)
{
    const struct symptoms *symptoms = &evidence->symptoms;

    if (holder->kernel_ns < holder->long_ns / 2)
        return symptoms->descriptor->explain_hold
                   ? symptoms->descriptor->explain_hold(&cause->remedy, symptoms, holder)
                   : NULL;
    cause->accounts |= IN(SYSTEM_CALL);
    ptr_array_for_each(struct stack, calls, evidence->stacks[STACK_KERNEL]) {
        if (!is_same_call(calls, holder))
            continue;
        if (!calls->returned_bytes)
            return intern_printf("getting memory from the kernel with %s", calls->call);
        g_autoptr(GPtrArray) returns = g_ptr_array_new();
        g_ptr_array_add(returns, calls);
        advise_on_returns(evidence, returns, cause);
        return intern_printf("%s with %s", return_activity(kind_of(evidence, calls)), calls->call);
    }
    return "in system calls";
}

static const char *find_long_holder(const struct evidence *evidence, struct cause *cause)
{
    const struct stack *worst = NULL;

    ptr_array_for_each(const struct stack, holder, evidence->stacks[STACK_HOLDER])
        if (holder->long_ns > holder->preempted_ns && (!worst || holder->long_ns > worst->long_ns))
            worst = holder;
    if (!worst || !is_much_waiting(evidence, worst->long_ns))
        return NULL;
    cause->in_code =
        operation_flags(worst->operation_id) & OPERATION_MAINTAINS
            ? intern_printf("calling %s less often, or when the other threads are idle",
                            worst->operation)
            : "keeping that call's blocks for reuse, or doing its work in smaller steps";
    const char *activity = explain_hold(evidence, worst, cause);
    return intern_printf("%s held a lock for up to %s at a time, which caused %s of the waiting.%s",
                         words_call_site(worst), words_duration(worst->max_wait_ns).text,
                         percent_of_waiting(evidence, worst->long_ns).text,
                         activity ? intern_printf(" It was %s.", activity) : "");
}

static const char *find_preempted_holder(const struct evidence *evidence, struct cause *cause)
{
    const struct process *process = evidence->symptoms.process;

    if (!costs_much(evidence, cause->accounts))
        return NULL;
    cause->remedy.advice =
        intern_string("Try fewer busy threads, or more CPUs free of other work.");
    return intern_printf("There were too few CPUs (%s, %s): %s of the waiting was behind threads "
                         "that lost their CPU with a lock held, or were woken and got none.",
                         words_count_of(process->threads, "thread").text,
                         words_count_of(process->cpus, "CPU").text,
                         percent_of_waiting(evidence, evidence->waited_ns[ACCOUNT_SCHEDULER]).text);
}

/* Why threads meet. Several of these are often true of the same waits. */

static const char *find_single_lock(const struct evidence *evidence, struct cause *cause)
{
    const struct symptoms *symptoms = &evidence->symptoms;

    if (!symptoms->descriptor->has_one_lock || evidence->count < WAITS_TO_JUDGE ||
        !costs_much(evidence, MEETING))
        return NULL;
    /* The threads also take the heap's cache lines from one another. */
    cause->accounts |= IN(WORK);
    cause->in_code = "fewer allocations";
    return intern_printf("%s's malloc has one lock and no thread caches, so threads take turns at "
                         "nearly every call.",
                         symptoms->allocator.name);
}

static const char *find_cross_thread_free(const struct evidence *evidence, struct cause *cause)
{
    uint64_t wait_ns;
    const struct stack *worst =
        STACK_WITH_MOST(evidence->stacks[STACK_WAITER], foreign_ns, &wait_ns);
    double count = 0;

    ptr_array_for_each(const struct stack, stack, evidence->stacks[STACK_WAITER])
        count += (double)stack->count * share_of(stack->foreign_ns, stack->wait_ns);
    if (evidence->symptoms.descriptor->has_one_lock ||
        !explains_meeting(evidence, cause, saturated_from_real(count), wait_ns))
        return NULL;
    cause->in_code = "passing each block back to the thread that allocated it";
    return intern_printf("Threads probably free blocks that other threads allocated: much of the "
                         "waiting was in frees by threads that allocate less, or from another "
                         "arena. The largest source was %s.",
                         words_call_site(worst));
}

/* Adds up the waiting where several threads came to allocate, in arenas of one kind. Returns the
 * lock with the most, or NULL unless that waiting is much. */
static const struct lock *find_shared_locks(const struct evidence *evidence, struct cause *cause,
                                            enum arena_kind kind, uint64_t *wait_ns)
{
    const struct symptoms *symptoms = &evidence->symptoms;
    const struct lock *busiest = NULL;

    *wait_ns = 0;
    array_for_each(const struct lock, lock, evidence->report->locks) {
        enum arena_kind own = lock->arena && symptoms->descriptor->arena_kind
                                  ? symptoms->descriptor->arena_kind(symptoms, lock->arena - 1)
                                  : ARENA_AUTOMATIC;
        if (lock->allocator != symptoms->allocator.label || own != kind ||
            lock->allocating_threads < 2)
            continue;
        saturated_add(wait_ns, lock->wait_ns);
        busiest = busiest ? busiest : lock;
    }
    return explains_meeting(evidence, cause, evidence->count, *wait_ns) ? busiest : NULL;
}

static const char *find_few_arenas(const struct evidence *evidence, struct cause *cause)
{
    const struct symptoms *symptoms = &evidence->symptoms;
    unsigned arenas = symptoms_arenas_wanted(symptoms);
    uint64_t wait_ns;
    const struct lock *busiest = find_shared_locks(evidence, cause, ARENA_AUTOMATIC, &wait_ns);

    /* Each further arena would give back and take again pages of its own. */
    if (!busiest || !arenas || !symptoms->descriptor->arenas_key ||
        report_returns_much(evidence->report))
        return NULL;
    /* Threads that were made to share an arena slow one another's work too. */
    if (symptoms->allocator.arena_limit < symptoms->allocator.arena_default &&
        costs_much(evidence, IN(WORK)))
        cause->accounts |= IN(WORK);
    remedy_change(&cause->remedy, symptoms, symptoms->descriptor->arenas_key, arenas);
    remedy_try(&cause->remedy,
               arenas == symptoms->allocator.arena_default ? " (the default)." : ".",
               MEMORY_OF_MORE_ARENAS);
    return intern_printf(
        "%s share %s (an arena is a separately locked part of the heap): %s of the waiting was at "
        "locks where several threads allocate, such as the %u at \"%s\".",
        words_count_of(symptoms->process->threads, "thread").text,
        words_count_of(symptoms->allocator.arena_limit, "arena").text,
        percent_of_waiting(evidence, wait_ns).text, busiest->allocating_threads, busiest->name);
}

static const char *find_shared_manual_arena(const struct evidence *evidence, struct cause *cause)
{
    uint64_t wait_ns;
    const struct lock *busiest = find_shared_locks(evidence, cause, ARENA_MANUAL, &wait_ns);

    if (!busiest)
        return NULL;
    advise(evidence->symptoms.descriptor->advise_more_locks, evidence, cause);
    cause->in_code = "such an arena for each thread, or a thread cache for these calls";
    return intern_printf(
        "%s of the waiting was in arenas that the program made itself (%u threads at \"%s\"), and "
        "no setting adds more of those.",
        percent_of_waiting(evidence, wait_ns).text, busiest->allocating_threads, busiest->name);
}

static const char *find_small_thread_caches(const struct evidence *evidence, struct cause *cause)
{
    uint64_t wait_ns = saturated_difference(evidence->wait_ns, evidence->uncached_ns);

    if (!costs_much(evidence, MEETING) ||
        !explains_meeting(evidence, cause,
                          saturated_difference(evidence->count, evidence->uncached_count), wait_ns))
        return NULL;
    advise(evidence->symptoms.descriptor->advise_more_blocks_cached, evidence, cause);
    if (!cause->remedy.advice)
        return NULL;
    return intern_printf("The caches of the %s probably hold too few blocks: %s of the waiting was "
                         "for sizes that a thread's own cache could supply without a lock.",
                         words_count_of(evidence->symptoms.process->threads, "thread").text,
                         percent_of_waiting(evidence, wait_ns).text);
}

/* During a long hold calls of every size wait, so a cache would not help. */
static const char *find_above_thread_cache(const struct evidence *evidence, struct cause *cause)
{
    if (!costs_much(evidence, MEETING) ||
        !explains_meeting(evidence, cause, evidence->uncached_count, evidence->uncached_ns))
        return NULL;
    advise(evidence->symptoms.descriptor->advise_larger_blocks_cached, evidence, cause);
    cause->in_code = "a pool that keeps these blocks for reuse";
    return intern_printf(
        "%s of the waiting was for blocks too large for a thread's own cache (over "
        "%s bytes), most of all %s.",
        percent_of_waiting(evidence, evidence->uncached_ns).text,
        words_count(evidence->symptoms.allocator.thread_cache_max).text,
        words_size_range(&evidence->worst_uncached).text);
}

static const char *find_allocator_work(const struct evidence *evidence, struct cause *cause)
{
    const struct report *report = evidence->report;
    /* The program would take those faults under any allocator. */
    bool is_faults =
        report_own_work_is_in_kernel(report) && report->kernel.time_ns < report->cpu.system_ns / 2;
    const struct stack *worst = NULL;

    ptr_array_for_each(const struct stack, stack, evidence->stacks[STACK_CPU])
        if (!worst && !(operation_flags(stack->operation_id) & OPERATION_MAINTAINS))
            worst = stack;
    if (!report_kind_matters(report, STACK_CPU) || !costs_much(evidence, cause->accounts))
        return NULL;
    /* Of a block with several pages, the call may touch the only one that is ever used. */
    if (is_faults && evidence->several_pages_share < LEAST_SHARE)
        advise(evidence->symptoms.descriptor->advise_huge_pages, evidence, cause);
    cause->in_code = is_faults ? "using less memory" : "fewer allocations";
    return intern_printf(
        "Ordinary calls of %s took %s of the CPU time%s.%s", evidence->symptoms.allocator.name,
        words_percent(evidence->lost_ns[ACCOUNT_WORK], report_cpu_cost(report).base_ns).text,
        is_faults ? ", mostly in page faults on new memory" : "",
        worst ? intern_printf(" The largest source was %s.", words_call_site(worst)) : "");
}

static const struct {
    const char *(*find)(const struct evidence *evidence, struct cause *cause);
    unsigned accounts;
} table[FINDING_KINDS] = {
    [FINDING_NO_ROOM_FOR_ARENAS] = {find_no_room, RETURNING | IN(WORK)},
    [FINDING_COSTLY_SETTING] = {find_costly_settings, 0},
    [FINDING_COSTLY_CALL] = {find_costly_call, IN(MAINTENANCE)},
    [FINDING_CPU_LIMIT] = {find_cpu_limit, IN(QUOTA)},
    [FINDING_HEAP_TRIMMING] = {find_returned_memory, RETURNING},
    [FINDING_MMAP_PER_BLOCK] = {find_returned_memory, RETURNING},
    [FINDING_EAGER_PURGE] = {find_returned_memory, RETURNING},
    [FINDING_LONG_HOLDER] = {find_long_holder, IN(LONG_HOLD)},
    [FINDING_PREEMPTED_HOLDER] = {find_preempted_holder, IN(SCHEDULER)},
    [FINDING_SINGLE_LOCK] = {find_single_lock, MEETING},
    [FINDING_CROSS_THREAD_FREE] = {find_cross_thread_free, MEETING},
    [FINDING_FEW_ARENAS] = {find_few_arenas, MEETING},
    [FINDING_SHARED_MANUAL_ARENA] = {find_shared_manual_arena, MEETING},
    [FINDING_SMALL_THREAD_CACHES] = {find_small_thread_caches, MEETING},
    [FINDING_ABOVE_THREAD_CACHE] = {find_above_thread_cache, MEETING},
    [FINDING_ALLOCATOR_WORK] = {find_allocator_work, IN(WORK)},
};

/* Where no setting helps, another allocator is the step for whoever can't change the code. It is
 * the finding's own remedy only if there is no other advice. */
static void complete_advice(const struct evidence *evidence, struct cause *cause)
{
    struct remedy *remedy = &cause->remedy;
    enum strength strength = cause->accounts & (MEETING | IN(LONG_HOLD) | IN(QUOTA))
                                 ? GOOD_AT_SHARING
                             : cause->accounts & ~RETURNING ? GOOD_AT_CALLS
                                                            : GOOD_AT_KEEPING_PAGES;

    if (*remedy->settings)
        return;
    if (!remedy->advice) {
        remedy_try_allocator(remedy, &evidence->symptoms, strength);
        remedy->advice = intern_printf("%s In the code, try %s.", remedy->advice, cause->in_code);
        return;
    }
    struct remedy other = remedy_new(NULL, remedy->environment);
    const GPtrArray *returns = evidence->symptoms.returns;
    /* A setting may make the call do nothing. */
    if (cause->kind == FINDING_COSTLY_CALL && returns->len &&
        evidence->symptoms.descriptor->advise_keeping_memory &&
        ((const struct stack *)returns->pdata[0])->operation ==
            evidence->worst_maintenance->operation)
        evidence->symptoms.descriptor->advise_keeping_memory(&other, &evidence->symptoms);
    if (!other.advice)
        remedy_try_allocator(&other, &evidence->symptoms, strength);
    remedy->memory = remedy->memory ? remedy->memory : intern_string(MEMORY_OF_NONE);
    if (g_str_has_prefix(other.advice, "Try ")) {
        remedy->advice = intern_printf("%s Or try%s", remedy->advice, other.advice + strlen("Try"));
        remedy->memory = intern_printf("%s With the second: %c%s", remedy->memory,
                                       g_ascii_tolower(*other.memory), other.memory + 1);
    }
    remedy_clear(&other);
}

const char *report_tune_command(const struct report *report)
{
    const struct process *first = report_only_program(report) ? report_process_at(report, 0) : NULL;
    /* One that was still running is probably a server. */
    g_autoptr(GString) line =
        g_string_new(first && first->ending == PROCESS_RUNNING ? "heapjam tune --load LOAD --"
                                                               : "heapjam tune --");

    if (!first || !first->command->len)
        return intern_printf("%s COMMAND", line->str);
    /* A title is no command. */
    if (!g_str_has_suffix(first->command->pdata[0], process_program(first))) {
        append_shell_word(g_string_append_c(line, ' '), process_program(first));
        return intern_printf("%s [ARGUMENTS]", line->str);
    }
    ptr_array_for_each(const char, word, first->command)
        append_shell_word(g_string_append_c(line, ' '), word);
    /* The arguments may not have been kept. */
    return intern_printf("%s%s", line->str,
                         first->command->len <= 1U + (first->script != NULL) ? " [ARGUMENTS]" : "");
}

static void add_finding(struct report *report, const struct evidence *evidence,
                        enum finding_kind kind)
{
    const struct process *process = evidence->symptoms.process;
    struct cause cause = {kind, table[kind].accounts, 1,
                          .remedy =
                              remedy_new(finding_ids[kind], intern_or_empty(process->environment))};
    const char *shown = table[kind].find(evidence, &cause);

    if (shown) {
        complete_advice(evidence, &cause);
        struct finding finding = {
            .id = intern_string(finding_ids[kind]),
            .text = intern_printf("%s %s", shown, cause.remedy.advice),
            .evidence = shown,
            .advice = cause.remedy.advice,
            .environment = remedy_lines(&cause.remedy),
            .memory = cause.remedy.memory,
            .measure = report_tune_command(report),
            .allocator = evidence->symptoms.allocator.label,
            .program = process_name(process),
            .pid = process->pid,
            .wait_ns = cause.wait_ns
                           ? cause.wait_ns
                           : saturated_from_real(
                                 cause.share * (double)sum_of(evidence->waited_ns, cause.accounts)),
            .gain_ns = saturated_from_real(cause.share *
                                           (double)sum_of(evidence->lost_ns, cause.accounts)),
        };
        g_array_append_val(report->findings, finding);
    }
    remedy_clear(&cause.remedy);
}

void report_add_findings(struct report *report)
{
    if (report_severity(report) < SEVERITY_MODERATE)
        return;
    array_for_each(const struct allocator, allocator, report->allocators) {
        struct evidence evidence;
        evidence_gather(&evidence, report, allocator);
        for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
            add_finding(report, &evidence, kind);
        evidence_clear(&evidence);
    }
    report_rank(report, report->sort);
}
