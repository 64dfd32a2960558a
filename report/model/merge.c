/* Adds stacks, or a whole report, to a report. */
#include "report/model/model.h"

static GHashTable *index_of(const struct report *report, enum role role)
{
    if (role >= ROLE_KERNEL)
        return report->kernel_index;
    return role == ROLE_HOLDER ? report->holder_index : report->stack_index;
}

struct stack *report_adopt_stack(struct report *report, enum role role, struct stack *stack)
{
    GHashTable *index = index_of(report, role);
    GBytes *key = stack_key(stack, report->detail);
    struct stack *earlier = g_hash_table_lookup(index, key);

    if (earlier) {
        g_bytes_unref(key);
        stack_free(stack);
        return earlier;
    }
    g_hash_table_insert(index, key, stack);
    g_ptr_array_add(report_stacks(report, role), stack);
    return stack;
}

static gboolean is_empty(G_GNUC_UNUSED void *key, void *stack, G_GNUC_UNUSED void *context)
{
    return !((const struct stack *)stack)->count;
}

void report_drop_empty_stacks(struct report *report, enum role role)
{
    GPtrArray *stacks = report_stacks(report, role);

    g_hash_table_foreach_remove(index_of(report, role), is_empty, NULL);
    for (guint i = stacks->len; i--;)
        if (is_empty(NULL, stacks->pdata[i], NULL))
            g_ptr_array_remove_index_fast(stacks, i);
}

static void append_all(GArray *into, const GArray *from)
{
    g_array_append_vals(into, from->data, from->len);
}

void report_add_stack(struct report *report, enum role role, const struct stack *stack)
{
    struct stack *sum = stack_new(stack->operation);
    sum->call = stack->call;
    sum->allocator = stack->allocator;
    sum->truncated = stack->truncated;
    g_ptr_array_extend(sum->frames, stack->frames, NULL, NULL);
    sum = report_adopt_stack(report, role, sum);

    /* The same code may have run under another allocator. */
    if (sum->allocator && stack->allocator && sum->allocator != stack->allocator)
        sum->allocator = allocator_join_names(sum->allocator, stack->allocator);
    saturated_add(&sum->count, stack->count);
    saturated_add(&sum->wait_ns, stack->wait_ns);
    keep_max(&sum->max_wait_ns, stack->max_wait_ns);
    saturated_add(&sum->foreign_ns, stack->foreign_ns);
    saturated_add(&sum->wake_ns, stack->wake_ns);
    saturated_add(&sum->long_ns, stack->long_ns);
    saturated_add(&sum->preempted_ns, stack->preempted_ns);
    saturated_add(&sum->kernel_ns, stack->kernel_ns);
    saturated_add(&sum->released_bytes, stack->released_bytes);
    append_all(sum->size_classes, stack->size_classes);
    append_all(sum->locks, stack->locks);
}

static void merge_totals(struct totals *into, const struct totals *from)
{
    saturated_add(&into->count, from->count);
    saturated_add(&into->wait_ns, from->wait_ns);
    keep_max(&into->max_wait_ns, from->max_wait_ns);
    saturated_add(&into->unattributed_count, from->unattributed_count);
    saturated_add(&into->unattributed_ns, from->unattributed_ns);
    saturated_add(&into->sampled_count, from->sampled_count);
    saturated_add(&into->unfinished_count, from->unfinished_count);
    saturated_add(&into->unfinished_ns, from->unfinished_ns);
    saturated_add(&into->carried_count, from->carried_count);
    saturated_add(&into->carried_ns, from->carried_ns);
    saturated_add(&into->handoff_ns, from->handoff_ns);
    saturated_add(&into->ready_ns, from->ready_ns);
    saturated_add(&into->wake_count, from->wake_count);
    saturated_add(&into->wake_ns, from->wake_ns);
}

static uint64_t mean_page_bytes(const struct kernel_totals *a, const struct kernel_totals *b)
{
    unsigned __int128 faults = (unsigned __int128)a->minor_faults + b->minor_faults;
    unsigned __int128 bytes = (unsigned __int128)a->minor_faults * a->page_bytes +
                              (unsigned __int128)b->minor_faults * b->page_bytes;

    return faults ? (uint64_t)(bytes / faults) : MAX(a->page_bytes, b->page_bytes);
}

static void merge_kernel_totals(struct kernel_totals *into, const struct kernel_totals *from)
{
    into->page_bytes = mean_page_bytes(into, from);
    into->measured &= from->measured;
    saturated_add(&into->count, from->count);
    saturated_add(&into->time_ns, from->time_ns);
    keep_max(&into->max_ns, from->max_ns);
    saturated_add(&into->released_bytes, from->released_bytes);
    saturated_add(&into->unattributed_count, from->unattributed_count);
    saturated_add(&into->unattributed_ns, from->unattributed_ns);
    saturated_add(&into->minor_faults, from->minor_faults);
    saturated_add(&into->system_ns, from->system_ns);
    saturated_add(&into->start_resident_bytes, from->start_resident_bytes);
    saturated_add(&into->peak_resident_bytes, from->peak_resident_bytes);
}

static void add_all_stacks(struct report *into, const struct report *from)
{
    for (enum role role = ROLE_WAITER; role <= ROLE_KERNEL; role++)
        for (guint i = 0; i < report_stacks(from, role)->len; i++)
            report_add_stack(into, role, report_stacks(from, role)->pdata[i]);
}

static void move_all(GPtrArray *into, GPtrArray *from)
{
    gsize count;
    void **items = g_ptr_array_steal(from, &count);
    for (gsize i = 0; i < count; i++)
        g_ptr_array_add(into, items[i]);
    g_free(items);
}

void report_regroup_stacks(struct report *report)
{
    struct report *before = report_new();
    for (enum role role = ROLE_WAITER; role <= ROLE_KERNEL; role++)
        move_all(report_stacks(before, role), report_stacks(report, role));
    g_hash_table_remove_all(report->stack_index);
    g_hash_table_remove_all(report->holder_index);
    g_hash_table_remove_all(report->kernel_index);
    add_all_stacks(report, before);
    report_free(before);
}

/* Stops telling frames apart by offset, because another process may run another build. */
static void merge_stacks_by_line(struct report *report)
{
    if (report->detail == KEY_LINES)
        return;
    report->detail = KEY_LINES;
    report_regroup_stacks(report);
}

void report_merge(struct report *into, const struct report *from)
{
    if (into->processes->len) {
        allocator_merge(&into->allocator, &from->allocator);
        merge_stacks_by_line(into);
    } else {
        into->allocator = from->allocator;
        into->kernel.measured = true;
        into->sort = from->sort;
    }
    timeline_merge(into, from);
    for (guint i = 0; i < from->processes->len; i++) {
        struct process process = g_array_index(from->processes, struct process, i);
        g_ptr_array_ref(process.command);
        g_array_append_val(into->processes, process);
    }
    g_ptr_array_extend(into->modules, from->modules, NULL, NULL);
    g_ptr_array_extend(into->remarks, from->remarks, NULL, NULL);
    append_all(into->missing, from->missing);
    append_all(into->allocators, from->allocators);
    merge_totals(&into->totals, &from->totals);
    merge_kernel_totals(&into->kernel, &from->kernel);
    append_all(into->kernel_calls, from->kernel_calls);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        saturated_add(&into->histogram[i], from->histogram[i]);
    add_all_stacks(into, from);
    append_all(into->size_classes, from->size_classes);
    append_all(into->locks, from->locks);
    append_all(into->threads, from->threads);
    append_all(into->findings, from->findings);
    into->release_stack |= from->release_stack;
    saturated_add(&into->deferred_frees, from->deferred_frees);
}

struct report *report_copy(const struct report *report)
{
    struct report *copy = report_new();

    report_merge(copy, report);
    g_array_set_size(copy->findings, 0);
    return copy;
}
