/* The report of what happened between two snapshots of one process. */
#include "report/analysis/analysis.h"

#include <string.h>

enum {
    /* A host notes its CPU time ten times a second, for as long as it records anything. */
    CPU_AGES_MAX_NS = 250000000,
};

bool reports_are_snapshots(const struct report *one, const struct report *other)
{
    return reports_are_of_one_process(one, other) &&
           report_only_process(one)->window_offset_ns ==
               report_only_process(other)->window_offset_ns;
}

static uint64_t count_events(const struct report *report)
{
    return saturated_sum(saturated_sum(report->totals.count, report->kernel.count),
                         report->cpu.samples);
}

/* The capture of a killed process ends at its last event, which may be before an
 * earlier snapshot. */
bool snapshot_is_earlier(const struct report *one, const struct report *other)
{
    uint64_t a = count_events(one);
    uint64_t b = count_events(other);

    if (a != b)
        return a < b;
    return report_only_process(one)->duration_ns < report_only_process(other)->duration_ns;
}

/* A maximum that rose is the window's own. Any other may be from before, and gives way
 * to `bound`. */
static uint64_t maximum_since(uint64_t now, uint64_t before, uint64_t bound)
{
    return now > before ? now : MIN(now, bound);
}

/* Bounds a row's other fields by its counters. Returns whether it is still worth listing. */
static bool finish_row(const struct field *fields, void *row, const void *earlier,
                       const struct report *window)
{
    if (fields == allocator_fields) {
        struct allocator *now = row;
        const struct allocator *before = earlier;
        now->limit_set_by_mallopt |= before->limit_set_by_mallopt; /* which older JSON lacks */
        return true;
    }
    if (fields == lock_fields) {
        struct lock *now = row;
        const struct lock *before = earlier;
        uint64_t waits = saturated_sum(now->count, now->unfinished_count);
        now->max_wait_ns = maximum_since(now->max_wait_ns, before->max_wait_ns,
                                         MIN(now->wait_ns, window->totals.max_wait_ns));
        /* The capture doesn't say which threads met at a lock lately, but a wait takes only two. */
        now->threads = (uint32_t)MIN(now->threads, 2 * waits);
        now->allocating_threads = MIN(now->allocating_threads, now->threads);
        return waits;
    }
    if (fields == thread_group_fields) {
        struct thread_group *now = row;
        now->threads = (uint32_t)MIN(now->threads, now->count);
    }
    while (fields->rule != RULE_SUM) /* The first counter is the number of events. */
        fields++;
    return field_get(fields, row);
}

static void subtract_rows(const struct field *list, GArray *rows, const GArray *earlier,
                          const struct report *window)
{
    size_t bytes = list->item_bytes;
    g_autoptr(GHashTable) index = bytes_table_new();
    void *zeros = g_malloc0(bytes);
    guint kept = 0;

    for (guint i = 0; i < earlier->len; i++)
        g_hash_table_insert(index, fields_key(list->fields, earlier->data + i * bytes),
                            earlier->data + i * bytes);
    for (guint i = 0; i < rows->len; i++) {
        char *row = rows->data + i * bytes;
        g_autoptr(GBytes) key = fields_key(list->fields, row);
        const void *before = g_hash_table_lookup(index, key);
        before = before ? before : zeros;
        fields_subtract(list->fields, row, before);
        if (finish_row(list->fields, row, before, window))
            memmove(rows->data + kept++ * bytes, row, bytes);
    }
    g_array_set_size(rows, kept);
    g_free(zeros);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tables of fields nest */
static void subtract_lists(const struct field *fields, void *now, const void *before,
                           const struct report *window)
{
    for (const struct field *field = fields; field->name; field++) {
        void *own = field_place(field, now), *earlier = field_place(field, before);
        if (field->rule == RULE_SUM && field->type == FIELD_LIST)
            subtract_rows(field, *(GArray **)own, *(GArray **)earlier, window);
        else if (field->rule == RULE_SUM && field->type == FIELD_STRUCT)
            subtract_lists(field->fields, own, earlier, window);
    }
}

/* Only waits have a histogram to bound their longest. A system call's is at least the mean. */
static void subtract_stack(struct stack *now, const struct stack *before,
                           const struct report *window)
{
    fields_subtract(stack_fields, now, before);
    subtract_lists(stack_fields, now, before, window);
    uint64_t bound_ns = stack_lists[now->kind].is_of_waits
                            ? MIN(now->wait_ns, window->totals.max_wait_ns)
                        : now->kind == STACK_KERNEL ? now->wait_ns / MAX(now->count, 1)
                                                    : 0;
    now->max_wait_ns = maximum_since(now->max_wait_ns, before->max_wait_ns, bound_ns);
}

static GBytes *key_by_names(const struct stack *stack)
{
    return stack_key(stack, KEY_SITES);
}

/* Equal also if the two snapshots were made with different symbols at hand. */
static GBytes *key_by_addresses(const struct stack *stack)
{
    GByteArray *key = g_byte_array_new();

    g_byte_array_append(key, (const void *)&stack->call, sizeof stack->call);
    ptr_array_for_each(const struct frame, frame, stack->frames) {
        uint64_t address[] = {frame->module ? (uintptr_t)frame->module->path : 0, frame->offset};
        if (!frame->inlined && !frame->tail_call)
            g_byte_array_append(key, (const void *)address, sizeof address);
    }
    return g_byte_array_free_to_bytes(key);
}

/* Subtracts each of `earlier` from the stack with its key, and leaves in it those that
 * have none. */
static void subtract_matching(GPtrArray *stacks, GPtrArray *earlier,
                              GBytes *(*key_of)(const struct stack *), const struct report *window)
{
    g_autoptr(GHashTable) index = bytes_table_new();
    gint unmatched = 0;

    for (guint i = 0; earlier->len && i < stacks->len; i++)
        g_hash_table_insert(index, key_of(stacks->pdata[i]), stacks->pdata[i]);
    for (guint i = 0; i < earlier->len; i++) {
        g_autoptr(GBytes) key = key_of(earlier->pdata[i]);
        struct stack *stack = g_hash_table_lookup(index, key);
        if (stack)
            subtract_stack(stack, earlier->pdata[i], window);
        else
            earlier->pdata[unmatched++] = earlier->pdata[i];
    }
    g_ptr_array_set_size(earlier, unmatched);
}

static void subtract_stacks(struct report *window, const struct report *earlier)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        g_autoptr(GPtrArray) left = g_ptr_array_new();
        g_ptr_array_extend(left, earlier->stacks[kind], NULL, NULL);
        subtract_matching(window->stacks[kind], left, key_by_names, window);
        subtract_matching(window->stacks[kind], left, key_by_addresses, window);
        if (left->len)
            strings_add(window->remarks,
                        "Some stacks of the earlier snapshot are not in the later one, "
                        "so the stacks shown may include earlier events. The totals are "
                        "right. Make both snapshots with the same heapjam and symbols.");
    }
    report_drop_empty_stacks(window);
}

static uint64_t longest_in_histogram(const struct report *window)
{
    for (unsigned i = HISTOGRAM_BUCKETS; i--;)
        if (window->totals.histogram[i])
            return i + 1 < HISTOGRAM_BUCKETS ? histogram_start_ns(i + 1) - 1 : INT64_MAX;
    return INT64_MAX;
}

static void finish_totals(struct report *window, const struct report *earlier)
{
    struct totals *now = &window->totals;
    const struct totals *before = &earlier->totals;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        saturated_subtract(&window->totals.histogram[i], earlier->totals.histogram[i]);
    now->handoff_ns = MIN(now->handoff_ns, now->wait_ns);
    now->ready_ns = MIN(now->ready_ns, now->handoff_ns);
    now->max_wait_ns = maximum_since(now->max_wait_ns, before->max_wait_ns,
                                     MIN(now->wait_ns, longest_in_histogram(window)));
    now->carried_count = before->unfinished_count;
    now->carried_ns = MIN(before->unfinished_ns, saturated_sum(now->wait_ns, now->unfinished_ns));
}

static uint64_t longest_of(const GPtrArray *stacks, uint64_t longest_ns)
{
    ptr_array_for_each(const struct stack, stack, stacks)
        keep_max(&longest_ns, stack->max_wait_ns);
    return longest_ns;
}

/* Call it after the stacks. */
static void finish_kernel_and_cpu(struct report *window, const struct report *earlier)
{
    struct kernel_totals *now = &window->kernel;
    const struct kernel_totals *before = &earlier->kernel;

    now->measured &= before->measured;
    keep_max(&now->start_resident_bytes, before->peak_resident_bytes);
    keep_max(&now->peak_resident_bytes, before->peak_resident_bytes);

    now->max_ns =
        maximum_since(now->max_ns, before->max_ns,
                      longest_of(window->stacks[STACK_KERNEL], now->time_ns / MAX(now->count, 1)));
    window->cpu.measured &= earlier->cpu.measured;
    window->cpu.max_ns = maximum_since(window->cpu.max_ns, earlier->cpu.max_ns,
                                       longest_of(window->stacks[STACK_CPU], 0));
}

static void subtract_process(struct report *window, const struct process *before)
{
    struct process *now = report_only_process(window);
    uint64_t ages_ns = saturated_sum(now->cpu_age_ns, before->cpu_age_ns);

    saturated_add(&now->start_realtime_ns, before->duration_ns);
    saturated_add(&now->window_offset_ns, before->duration_ns);
    fields_subtract(process_fields, now, before);
    now->cpu_age_ns = MIN(now->cpu_age_ns, now->duration_ns);
    if (ages_ns <= MAX(now->duration_ns / 4, CPU_AGES_MAX_NS))
        return;
    /* The difference of two guesses could be anything, and too much would hide the waiting. */
    now->cpu_ns = 0;
    if (count_events(window))
        strings_add(
            window->remarks,
            "The CPU time in this window is unknown, and its page faults may include earlier "
            "ones: the process had not noted them lately when a snapshot was made.");
}

/* The later snapshot's intervals are whole numbers of the earlier one's, and start where
 * they do. */
static GArray *timeline_growth(const struct report *earlier, const struct report *later)
{
    GArray *growth = g_array_copy(later->timeline);

    for (guint i = 0; later->interval_ns && i < earlier->timeline->len; i++) {
        unsigned __int128 index = (unsigned __int128)i * earlier->interval_ns / later->interval_ns;
        if (index >= growth->len)
            break;
        fields_subtract(waits_fields, &g_array_index(growth, struct waits, (guint)index),
                        &g_array_index(earlier->timeline, struct waits, i));
    }
    return growth;
}

/* A carried wait has added its time to earlier intervals too, and to the one that the window starts
 * in. So that one gets only what the others leave of the window's waiting. */
static void subtract_timeline(struct report *window, const struct report *earlier,
                              const struct report *later)
{
    uint64_t start_ns = report_only_process(earlier)->duration_ns;
    uint64_t length_ns = report_only_process(window)->duration_ns, step_ns = later->interval_ns;
    struct waits rest = {window->totals.count,
                         MIN(window->totals.wait_ns, report_waiting_ns(window))};

    g_array_set_size(window->timeline, 0);
    if (!later->timeline->len)
        return;
    g_autoptr(GArray) growth = timeline_growth(earlier, later);
    uint64_t first_ns = MIN(step_ns - start_ns % step_ns, length_ns), at = first_ns;

    window->interval_ns = CLAMP(length_ns, 1, step_ns);
    for (uint64_t i = start_ns / step_ns + 1; i < growth->len; i++) {
        struct waits waits = g_array_index(growth, struct waits, i);
        uint64_t end_ns = MIN(saturated_sum(at, step_ns), length_ns);
        timeline_spread(window, MIN(at, saturated_difference(length_ns, 1)), end_ns, waits);
        saturated_subtract(&rest.count, waits.count);
        saturated_subtract(&rest.wait_ns, waits.wait_ns);
        at = end_ns;
    }
    timeline_spread(window, 0, first_ns, rest);
}

struct report *report_between(const struct report *earlier, const struct report *later)
{
    struct report *window = report_copy(later);

    fields_subtract(report_fields, window, earlier);
    finish_totals(window, earlier);
    subtract_stacks(window, earlier);
    finish_kernel_and_cpu(window, earlier);
    subtract_process(window, report_only_process(earlier));
    subtract_lists(report_fields, window, earlier, window);
    subtract_timeline(window, earlier, later);
    report_rank(window, later->sort);
    report_describe_process(window);
    report_add_findings(window);
    return window;
}

bool reports_separate(struct report **one, struct report **other)
{
    if (!reports_are_snapshots(*one, *other))
        return false;
    const struct report *earlier = snapshot_is_earlier(*one, *other) ? *one : *other;
    struct report **later = earlier == *one ? other : one;
    if (!snapshot_is_earlier(earlier, *later))
        return false;

    struct report *window = report_between(earlier, *later);
    strings_add(window->remarks, "Both files are snapshots of one process, so these "
                                 "figures are only for the time between the two.");
    report_free(*later);
    *later = window;
    return true;
}
