#include "report/model/merge.h"

#include "report/model/sums.h"
#include "report/model/timeline.h"

struct stack *report_take_stack(struct report *report, enum role role, struct stack *stack)
{
    GHashTable *index = role == ROLE_HOLDER ? report->holder_index : report->stack_index;
    GBytes *key = stack_key(stack, report->detail);
    struct stack *earlier = g_hash_table_lookup(index, key);

    if (earlier) {
        g_bytes_unref(key);
        stack_free(stack);
        return earlier;
    }
    g_hash_table_insert(index, key, stack);
    g_ptr_array_add(role == ROLE_HOLDER ? report->holders : report->stacks, stack);
    return stack;
}

static void append_all(GArray *into, const GArray *from)
{
    g_array_append_vals(into, from->data, from->len);
}

void report_add_stack(struct report *report, enum role role, const struct stack *stack)
{
    struct stack *sum = stack_new(stack->operation);
    sum->truncated = stack->truncated;
    g_ptr_array_extend(sum->frames, stack->frames, NULL, NULL);
    sum = report_take_stack(report, role, sum);

    add_to(&sum->count, stack->count);
    add_to(&sum->wait_ns, stack->wait_ns);
    raise_to(&sum->max_wait_ns, stack->max_wait_ns);
    add_to(&sum->foreign_ns, stack->foreign_ns);
    add_to(&sum->wake_ns, stack->wake_ns);
    add_to(&sum->long_ns, stack->long_ns);
    add_to(&sum->preempted_ns, stack->preempted_ns);
    append_all(sum->size_classes, stack->size_classes);
}

static void merge_totals(struct totals *into, const struct totals *from)
{
    add_to(&into->count, from->count);
    add_to(&into->wait_ns, from->wait_ns);
    raise_to(&into->max_wait_ns, from->max_wait_ns);
    add_to(&into->unattributed_count, from->unattributed_count);
    add_to(&into->unattributed_ns, from->unattributed_ns);
    add_to(&into->unfinished_count, from->unfinished_count);
    add_to(&into->unfinished_ns, from->unfinished_ns);
    add_to(&into->handoff_ns, from->handoff_ns);
    add_to(&into->wake_count, from->wake_count);
    add_to(&into->wake_ns, from->wake_ns);
}

static void add_all_stacks(struct report *into, const struct report *from)
{
    for (guint i = 0; i < from->stacks->len; i++)
        report_add_stack(into, ROLE_WAITER, from->stacks->pdata[i]);
    for (guint i = 0; i < from->holders->len; i++)
        report_add_stack(into, ROLE_HOLDER, from->holders->pdata[i]);
}

static void move_all(GPtrArray *into, GPtrArray *from)
{
    gsize count;
    void **items = g_ptr_array_steal(from, &count);
    for (gsize i = 0; i < count; i++)
        g_ptr_array_add(into, items[i]);
    g_free(items);
}

/* Another process may run another build, in which an offset means something else. */
static void forget_offsets(struct report *report)
{
    if (report->detail == KEY_LINES)
        return;
    struct report *before = report_new();
    move_all(before->stacks, report->stacks);
    move_all(before->holders, report->holders);
    g_hash_table_remove_all(report->stack_index);
    g_hash_table_remove_all(report->holder_index);
    report->detail = KEY_LINES;
    add_all_stacks(report, before);
    report_free(before);
}

void report_merge(struct report *into, const struct report *from)
{
    if (into->processes->len) {
        allocator_merge(&into->allocator, &from->allocator);
        forget_offsets(into);
    } else {
        into->allocator = from->allocator;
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
    merge_totals(&into->totals, &from->totals);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        add_to(&into->histogram[i], from->histogram[i]);
    add_all_stacks(into, from);
    append_all(into->size_classes, from->size_classes);
    append_all(into->locks, from->locks);
    append_all(into->threads, from->threads);
    append_all(into->findings, from->findings);
    into->release_stack |= from->release_stack;
    add_to(&into->deferred_frees, from->deferred_frees);
}
