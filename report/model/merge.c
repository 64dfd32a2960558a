/* Adds stacks, or a whole report, to a report. */
#include "report/model/model.h"

struct stack *report_adopt_stack(struct report *report, struct stack *stack)
{
    GBytes *key = stack_key(stack, report->detail);
    struct stack *earlier = g_hash_table_lookup(report->stack_index, key);

    if (earlier) {
        g_bytes_unref(key);
        stack_free(stack);
        return earlier;
    }
    g_hash_table_insert(report->stack_index, key, stack);
    g_ptr_array_add(report->stacks[stack->kind], stack);
    return stack;
}

static gboolean is_empty(G_GNUC_UNUSED void *key, void *stack, G_GNUC_UNUSED void *context)
{
    return !((const struct stack *)stack)->count;
}

void report_drop_empty_stacks(struct report *report)
{
    g_hash_table_foreach_remove(report->stack_index, is_empty, NULL);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        for (guint i = report->stacks[kind]->len; i--;)
            if (is_empty(NULL, report->stacks[kind]->pdata[i], NULL))
                g_ptr_array_remove_index_fast(report->stacks[kind], i);
}

void report_add_stack(struct report *report, const struct stack *stack)
{
    struct stack *sum = stack_new(stack->kind, stack->operation);
    sum->call = stack->call;
    sum->allocator = stack->allocator;
    sum->program = stack->program;
    sum->truncated = stack->truncated;
    g_ptr_array_extend(sum->frames, stack->frames, NULL, NULL);
    sum = report_adopt_stack(report, sum);

    /* The same code may have run under another allocator. */
    if (sum->allocator && stack->allocator && sum->allocator != stack->allocator)
        sum->allocator = allocator_join_names(sum->allocator, stack->allocator);
    fields_add(stack_fields, sum, stack);
}

static uint64_t mean_page_bytes(const struct kernel_totals *a, const struct kernel_totals *b)
{
    unsigned __int128 faults = (unsigned __int128)a->minor_faults + b->minor_faults;
    unsigned __int128 bytes = (unsigned __int128)a->minor_faults * a->page_bytes +
                              (unsigned __int128)b->minor_faults * b->page_bytes;

    return faults ? (uint64_t)(bytes / faults) : MAX(a->page_bytes, b->page_bytes);
}

void report_regroup_stacks(struct report *report)
{
    g_hash_table_remove_all(report->stack_index);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        gsize count;
        g_autofree void **stacks = g_ptr_array_steal(report->stacks[kind], &count);
        for (gsize i = 0; i < count; i++) {
            report_add_stack(report, stacks[i]);
            stack_free(stacks[i]);
        }
    }
}

void report_merge(struct report *into, const struct report *from)
{
    if (into->processes->len) {
        allocator_merge(&into->allocator, &from->allocator);
        /* Frames are no longer told apart by offset, since another process may run
         * another build. */
        if (into->detail != KEY_LINES) {
            into->detail = KEY_LINES;
            report_regroup_stacks(into);
        }
    } else {
        into->allocator = from->allocator;
        into->kernel.measured = into->cpu.measured = true;
        into->sort = from->sort;
    }
    timeline_merge(into, from);
    array_for_each(const struct process, process, from->processes) {
        g_ptr_array_ref(process->command);
        g_array_append_vals(into->processes, process, 1);
    }
    g_ptr_array_extend(into->modules, from->modules, NULL, NULL);
    into->kernel.page_bytes = mean_page_bytes(&into->kernel, &from->kernel);
    fields_add(report_fields, into, from);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        saturated_add(&into->totals.histogram[i], from->totals.histogram[i]);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        ptr_array_for_each(const struct stack, stack, from->stacks[kind])
            report_add_stack(into, stack);
}

struct report *report_copy(const struct report *report)
{
    struct report *copy = report_new();

    report_merge(copy, report);
    g_array_set_size(copy->findings, 0);
    return copy;
}
