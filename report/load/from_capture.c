/* Turns an opened capture into a report. */
#include "report/load/load.h"

#include <inttypes.h>

#include "report/analysis/analysis.h"

static const char *name_of(const struct capture_allocator *allocator)
{
    return *allocator->name ? intern_string(allocator->name) : allocator_unknown().name;
}

/* Gives each allocator a label that no other has. */
static void capture_allocator_labels(const struct capture *capture,
                                     const char *labels[CAPTURE_ALLOCATORS])
{
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++) {
        const struct capture_allocator *allocator = &capture->allocators[i];
        labels[i] = name_of(allocator);
        if (i && *allocator->module && !(allocator->flags & ALLOCATOR_IS_SPARE))
            labels[i] = intern_printf("%s in %s", labels[i], path_basename(allocator->module));
        for (unsigned k = 0; k < i; k++)
            if (labels[k] == labels[i])
                labels[i] = intern_printf("%s (%u)", labels[i], i + 1);
    }
}

static struct allocator allocator_of(const struct capture_allocator *from, const char *label)
{
    return (struct allocator){
        .label = label,
        .name = name_of(from),
        .version = intern_string(from->version),
        .note = intern_string(from->note),
        .module = intern_string(from->module),
        .prefix = intern_string(from->prefix),
        .settings = intern_string(from->settings),
        .coverage = from->coverage,
        .limit_set_by_mallopt = from->flags & ALLOCATOR_LIMIT_SET_BY_MALLOPT,
        .arena_limit = from->arena_limit,
        .arena_default = from->arena_default,
        .thread_cache_max = saturated_sum(from->thread_cache_max, 0),
    };
}

/* Returns whether any thread waited for it, or it made a system call. */
static bool add_up_use(struct allocator *allocator, const struct report *report)
{
    bool is_used = false;

    array_for_each(const struct lock, lock, report->locks) {
        if (lock->allocator != allocator->label)
            continue;
        saturated_add(&allocator->count, lock->count);
        saturated_add(&allocator->wait_ns, lock->wait_ns);
        is_used = true;
    }
    for (guint i = 0; i < report->stacks[STACK_KERNEL]->len && !is_used; i++)
        is_used =
            ((struct stack *)report->stacks[STACK_KERNEL]->pdata[i])->allocator == allocator->label;
    return is_used;
}

/* Then it can't have waited, whatever its allocator. An attachment sees only some of its life. */
static bool had_one_thread(const struct capture *capture)
{
    /* The threads of another namespace's libc are not counted. */
    for (const struct capture_allocator *other = capture->allocators + 1;
         other < capture->allocators + CAPTURE_ALLOCATORS; other++)
        if (strcmp(other->name, "glibc") == 0 && !(other->flags & ALLOCATOR_IS_SPARE))
            return false;
    return capture->process->threads == 1 && !capture->process->start_resident_bytes &&
           !capture->process->start_age_ns;
}

/* Fills in the list and the summary. The report must have its stacks and locks. */
static void report_add_allocators(struct report *report, const struct capture *capture,
                                  const char *const labels[CAPTURE_ALLOCATORS])
{
    /* The symbols gave this, for a capture that lacks it. */
    const char *prefix = report->allocator.prefix;
    guint main = 0;

    report->cpu.measured = true;
    /* The cost of returned memory is worked out from the faults. */
    report->kernel.measured =
        !(capture->process->flags & PROCESS_LACKS_FAULTS && report->kernel.returned_bytes);
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++) {
        const struct capture_allocator *from = &capture->allocators[i];
        struct allocator allocator = allocator_of(from, labels[i]);
        if (!add_up_use(&allocator, report) && i &&
            (!*from->name || from->flags & ALLOCATOR_IS_SPARE))
            continue;
        if (from->flags & ALLOCATOR_IS_MAIN)
            main = report->allocators->len;
        report->kernel.measured &= (from->flags & ALLOCATOR_KERNEL_CALLS_SEEN) != 0;
        allocator.sampled =
            from->flags & ALLOCATOR_IS_WRAPPED && capture->process->flags & PROCESS_IS_SAMPLED;
        report->cpu.measured &= allocator.sampled;
        if (had_one_thread(capture)) {
            allocator.coverage = COVERAGE_FULL;
            allocator.note = allocator.sampled ? NULL : allocator.note;
        }
        g_array_append_val(report->allocators, allocator);
    }

    struct allocator *list = (void *)report->allocators->data, *summary = &report->allocator;
    list[main].prefix = list[main].prefix ? list[main].prefix : prefix;
    *summary = list[main];
    summary->label = NULL;
    summary->count = summary->wait_ns = 0;
    for (guint i = 0; i < report->allocators->len; i++)
        allocator_merge_coverage(summary, &list[i]);
    if (summary->coverage == COVERAGE_NONE && report->totals.count)
        summary->coverage = COVERAGE_PARTIAL;
}

bool capture_sees_no_waits(const struct capture *capture)
{
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++)
        if (capture->allocators[i].coverage != COVERAGE_NONE &&
            !(capture->allocators[i].flags & ALLOCATOR_IS_SPARE))
            return false;
    return !had_one_thread(capture);
}

static uint64_t duration_of(const struct capture *capture, uint64_t live_at_ns)
{
    const struct capture_process *process = capture->process;
    uint64_t duration = 0;

    keep_max(&duration, process->sampled_ns);
    for (size_t i = 0; i < capture->lane_count; i++)
        keep_max(&duration, capture->lanes[i].latest_ns);
    if (process->ending == ENDING_NONE && live_at_ns)
        keep_max(&duration, host_process_age_ns(process, live_at_ns));
    return duration;
}

static enum process_ending ending_of(enum ending ending, bool live)
{
    static const enum process_ending endings[] = {
        [ENDING_NONE] = PROCESS_ENDED_ABRUPTLY, [ENDING_EXIT] = PROCESS_EXITED,
        [ENDING_SIGNAL] = PROCESS_SIGNALLED,    [ENDING_EXEC] = PROCESS_EXECUTED,
        [ENDING_DETACHED] = PROCESS_RUNNING,
    };
    return live && ending == ENDING_NONE ? PROCESS_RUNNING : endings[ending];
}

/* If the process recorded no ending, its CPU time is from an earlier sample: extrapolate it. */
static uint64_t cpu_time_of(const struct capture_process *process, uint64_t duration_ns)
{
    if (!process->sampled_ns)
        return 0;
    return (uint64_t)MIN((unsigned __int128)process->cpu_ns * duration_ns / process->sampled_ns,
                         INT64_MAX);
}

static void add_process(struct report *report, const struct capture_process *from, bool live,
                        uint64_t duration_ns)
{
    uint32_t cpus =
        from->cpu_quota ? MIN(from->cpus, (from->cpu_quota - 1) / 1000 + 1) : from->cpus;
    /* Other processes take first the CPUs that the quota leaves. */
    uint64_t spare_ns = saturated_from_real((double)(from->cpus - cpus) * (double)duration_ns);
    struct process process = {
        .pid = from->pid,
        .threads = from->threads,
        .cpus = cpus,
        .cpu_quota = from->cpu_quota,
        .throttled_periods = saturated_sum(from->throttled_periods, 0),
        .others_cpu_ns = saturated_difference(saturated_sum(from->others_cpu_ns, 0), spare_ns),
        .failed_heaps = saturated_sum(from->failed_heaps, 0),
        .preload = intern_string(from->preload),
        .host = intern_string(from->host),
        .environment = intern_string(from->environment),
        .command = g_ptr_array_new(),
        .start_realtime_ns = saturated_sum(from->start_realtime_ns, 0),
        .duration_ns = duration_ns,
        .cpu_ns = cpu_time_of(from, duration_ns),
        .cpu_age_ns = saturated_difference(duration_ns, from->sampled_ns),
        .keeps_frame_pointers = from->flags & PROCESS_KEEPS_FRAME_POINTERS,
        .exits_unseen = from->flags & PROCESS_EXITS_UNSEEN && from->ending == ENDING_NONE,
    };
    process_set_ending(&process, ending_of(from->ending, live));
    for (size_t at = 0; at < from->command_bytes; at += strlen(&from->command[at]) + 1)
        g_ptr_array_add(process.command, (void *)intern_or_empty(&from->command[at]));
    process_find_script(&process);
    g_array_append_val(report->processes, process);

    g_auto(GStrv) remarks = g_strsplit(from->remarks, "\n", 0);
    for (char **remark = remarks; *remark; remark++)
        if (**remark)
            g_ptr_array_add(report->remarks, (void *)intern_string(*remark));
    report->kernel.minor_faults = saturated_sum(from->minor_faults, 0);
    report->kernel.system_ns = saturated_sum(from->system_ns, 0);
    report->kernel.start_resident_bytes = saturated_sum(from->start_resident_bytes, 0);
    report->kernel.peak_resident_bytes = saturated_sum(from->peak_resident_bytes, 0);
    report->kernel.page_bytes = from->page_bytes;
    report->cpu.supported = !(from->flags & PROCESS_PREDATES_SAMPLING);
    report->release_stack = from->release_stack;
    report->deferred_frees = saturated_sum(from->deferred_frees, 0);
}

static unsigned allocator_index(const struct capture *capture, const struct capture_tally *tally)
{
    return tally->stack ? stack_allocator(capture_stack_of(capture, tally)) : 0;
}

static enum stack_kind kind_of(const struct capture_tally *tally)
{
    return tally->role == ROLE_WAITER   ? STACK_WAITER
           : tally->role == ROLE_HOLDER ? STACK_HOLDER
           : tally->role == ROLE_CPU    ? STACK_CPU
                                        : STACK_KERNEL;
}

static struct size_range size_range_of(const struct capture *capture,
                                       const struct capture_tally *tally)
{
    unsigned slack = capture->allocators[allocator_index(capture, tally)].class_slack;
    struct size_range range = {.known = tally->size_class != SIZE_CLASS_UNKNOWN};

    fields_add_tally(size_range_fields, &range, tally, kind_of(tally));
    if (range.known) {
        range.min = size_class_min(tally->size_class, slack);
        range.max = MIN(size_class_max(tally->size_class, slack), SIZE_UNBOUNDED);
    }
    return range;
}

static const char *call_of(const struct capture_tally *tally)
{
    return role_is_kernel(tally->role) ? intern_string(kernel_call_name(tally->role - ROLE_KERNEL))
                                       : NULL;
}

static const char *lock_name(const struct capture_lock *lock, size_t index)
{
    if (*lock->name)
        return intern_string(lock->name);
    return index ? intern_printf("0x%" PRIx64, lock->address) : intern_string("(other locks)");
}

static void add_to_totals(struct report *report, const struct capture_tally *tally,
                          struct size_range range)
{
    enum stack_kind kind = kind_of(tally);

    if (stack_lists[kind].totals)
        fields_add_tally(stack_lists[kind].totals_fields,
                         G_STRUCT_MEMBER_P(report, stack_lists[kind].totals), tally, kind);
    if (kind == STACK_WAITER)
        g_array_append_val(report->size_classes, range);
    if (kind == STACK_KERNEL) {
        struct kernel_calls *calls = array_append_zeroed(report->kernel.calls);
        calls->call = call_of(tally);
        fields_add_tally(kernel_calls_fields, calls, tally, kind);
    }
}

static void add_stacks(struct report *report, const struct capture *capture,
                       struct stack_builder *builder, const char *const *labels)
{
    /* A stack has a tally for each size class and lane, but is symbolised only once. */
    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    uint64_t charged_ns = 0;

    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        if (!tally->sums[SUM_EVENTS])
            continue;
        struct size_range range = size_range_of(capture, tally);
        add_to_totals(report, tally, range);
        if (tally->role == ROLE_HOLDER)
            saturated_add(&charged_ns, range.wait_ns);
        if (!tally->stack)
            continue;

        void *key = (void *)((uintptr_t)tally->operation << 40 | (uintptr_t)tally->role << 32 |
                             tally->stack);
        struct stack *stack = g_hash_table_lookup(named, key);
        if (!stack) {
            stack =
                stack_builder_build(builder, capture_stack_of(capture, tally), tally->operation);
            stack->kind = kind_of(tally);
            stack->call = call_of(tally);
            stack->allocator = labels[allocator_index(capture, tally)];
            stack->program = report_only_program(report);
            stack = report_adopt_stack(report, stack);
            g_hash_table_insert(named, key, stack);
        }
        fields_add_tally(stack_fields, stack, tally, stack->kind);
        g_array_append_val(stack->size_classes, range);
        unsigned held = tally->role == ROLE_HOLDER ? capture->held_locks[i] : 0;
        if (held) {
            struct held_lock lock = {lock_name(&capture->locks[held], held), range.count,
                                     range.wait_ns};
            g_array_append_val(stack->locks, lock);
        }
    }
    report->totals.handoff_ns = report->totals.wait_ns - MIN(charged_ns, report->totals.wait_ns);
}

static void add_locks(struct report *report, const struct capture *capture, uint64_t duration_ns,
                      const char *const *labels)
{
    struct totals *totals = &report->totals;

    for (size_t i = 0; i < capture->lock_count; i++) {
        const struct capture_lock *from = &capture->locks[i];
        saturated_add(&totals->wake_count, from->counts.wake_count);
        saturated_add(&totals->wake_ns, from->counts.wake_ns);
        saturated_add(&totals->ready_ns, from->ready_ns);
        if (!from->counts.count && !from->unfinished.count)
            continue;
        struct lock lock = {
            .name = lock_name(from, i),
            .allocator = labels[from->allocator],
            .program = report_only_program(report),
            .arena = from->arena,
            .count = saturated_sum(from->counts.count, 0),
            .wait_ns = saturated_sum(from->counts.wait_ns, 0),
            .max_wait_ns = saturated_sum(from->counts.max_wait_ns, 0),
            .unfinished_count = saturated_sum(from->unfinished.count, 0),
            .unfinished_ns = queue_elapsed(from->unfinished, duration_ns),
            .threads = from->threads,
            .allocating_threads = from->allocating_threads,
        };
        saturated_add(&totals->unfinished_count, lock.unfinished_count);
        saturated_add(&totals->unfinished_ns, lock.unfinished_ns);
        g_array_append_val(report->locks, lock);
    }
    totals->ready_ns = MIN(totals->ready_ns, totals->handoff_ns);
}

static void add_threads_by_name(struct report *report, const struct capture *capture)
{
    for (size_t i = 0; i < CAPTURE_NAMES; i++) {
        const struct capture_name *name = &capture->names[i];
        struct thread_group group = {.program = report_only_program(report),
                                     .threads = name->threads};
        for (size_t lane = 0; lane < capture->lane_count; lane++) {
            saturated_add(&group.count, capture->lanes[lane].names[i].count);
            saturated_add(&group.wait_ns, capture->lanes[lane].names[i].wait_ns);
        }
        if (!group.count)
            continue;
        group.name = intern_string(*name->text ? name->text : i ? "(no name)" : "(other names)");
        g_array_append_val(report->threads, group);
    }
}

/* The report's intervals double as the capture's buckets do, so each bucket fits in one
 * interval. */
static void add_histogram_and_timeline(struct report *report, const struct capture *capture,
                                       uint64_t duration_ns)
{
    report->interval_ns = timeline_start_ns(1);
    timeline_add(report, duration_ns, (struct waits){0});

    for (size_t i = 0; i < capture->lane_count; i++) {
        const struct capture_lane *lane = &capture->lanes[i];
        saturated_add(&report->totals.sampled_count, lane->sampled_count);
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            saturated_add(&report->totals.histogram[bucket], lane->histogram[bucket]);
        for (unsigned bucket = 0; bucket < TIMELINE_BUCKETS; bucket++) {
            struct waits waits = {lane->timeline[bucket].count, lane->timeline[bucket].wait_ns};
            if (waits.count || waits.wait_ns)
                timeline_add(report, timeline_start_ns(bucket), waits);
        }
    }
}

struct report *report_of_capture(const struct capture *capture, uint64_t live_at_ns,
                                 struct symbolizer *symbolizer)
{
    struct report *report = report_new();
    uint64_t duration_ns = duration_of(capture, live_at_ns);
    struct stack_builder *builder = stack_builder_new(symbolizer, capture, duration_ns);
    const char *labels[CAPTURE_ALLOCATORS];

    capture_allocator_labels(capture, labels);
    add_process(report, capture->process, live_at_ns != 0, duration_ns);
    add_stacks(report, capture, builder, labels);
    stack_builder_add_modules(builder, report);
    stack_builder_free(builder);
    add_locks(report, capture, duration_ns, labels);
    report_add_allocators(report, capture, labels);
    add_threads_by_name(report, capture);
    add_histogram_and_timeline(report, capture, duration_ns);
    report_rank(report, SORT_COUNT);
    report_describe_process(report);
    if (capture->process->flags & PROCESS_HAS_UNTRACED_CHILDREN)
        report_add_untraced(report, UNTRACED_CHILDREN);
    return report;
}
