/* The comparison that `heapjam diff` makes. */
#include "report/analysis/analysis.h"

#include <math.h>

const char *const change_names[CHANGE_KINDS] = {
    [CHANGE_GREW] = "grew", [CHANGE_APPEARED] = "appeared", [CHANGE_SHRANK] = "shrank",
    [CHANGE_WENT] = "went", [CHANGE_NONE] = "unchanged",
};

bool differs_significantly(double before, double after)
{
    return after != before && fabs(after - before) * 100 >= before * CHANGE_PERCENT;
}

static double figure_of(const struct diff *diff, const struct diff_side *side, uint64_t amount)
{
    return diff->by_rate ? per_second(amount, side->duration_ns) : (double)amount;
}

static enum change_kind direction_of(double before, double after)
{
    if (!differs_significantly(before, after))
        return CHANGE_NONE;
    return after > before ? CHANGE_GREW : CHANGE_SHRANK;
}

enum change_kind diff_kernel_change(const struct diff *diff)
{
    const struct report *before = diff->before.report, *after = diff->after.report;

    if (!report_kernel_matters(before) && !report_kernel_matters(after))
        return CHANGE_NONE;
    return direction_of(figure_of(diff, &diff->before, report_kernel_cost_ns(before)),
                        figure_of(diff, &diff->after, report_kernel_cost_ns(after)));
}

static enum change_kind kind_of(const struct change *change)
{
    double before = (double)change->before.waits.count, after = (double)change->after.waits.count;

    /* Two counts of samples differ by chance, by about the root of their sum. */
    if (change->stack->kind == STACK_CPU &&
        fabs(change->after.figure - change->before.figure) <=
            2 * hypot(change->before.figure / sqrt(fmax(before, 1)),
                      change->after.figure / sqrt(fmax(after, 1))))
        return CHANGE_NONE;
    if (!change->before.waits.count != !change->after.waits.count)
        return change->after.waits.count ? CHANGE_APPEARED : CHANGE_WENT;
    return direction_of(change->before.figure, change->after.figure);
}

static int by_difference(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return DESCENDING(fabs(a->after.figure - a->before.figure),
                      fabs(b->after.figure - b->before.figure));
}

static bool names_its_programs(const struct report *report)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (report->stacks[kind]->len &&
            !((const struct stack *)report->stacks[kind]->pdata[0])->program)
            return false;
    return report->has_several_programs;
}

const char *diff_program_of(const struct diff *diff, const struct stack *stack)
{
    return names_its_programs(diff->before.report) && names_its_programs(diff->after.report)
               ? stack->program
               : NULL;
}

static void add_side(GArray *changes, GHashTable *index, const struct diff *diff,
                     const struct diff_side *side, enum stack_kind kind)
{
    ptr_array_for_each(const struct stack, stack, side->report->stacks[kind]) {
        const char *program = diff_program_of(diff, stack);
        GByteArray *key =
            g_byte_array_append(g_bytes_unref_to_array(stack_key(stack, KEY_FUNCTIONS)),
                                (const void *)&program, sizeof program);
        struct change *change =
            array_item_with_key(changes, index, g_byte_array_free_to_bytes(key));
        struct change_side *sum = side == &diff->after ? &change->after : &change->before;
        change->stack = change->stack ? change->stack : stack;
        waits_add(&sum->waits, stack_waits(stack));
        saturated_add(&sum->returned_bytes, stack->returned_bytes);
        sum->figure = figure_of(diff, side, waits_by_key(sum->waits, diff->sort));
        change->kind = kind_of(change);
    }
}

/* The samples of one allocator can be compared, even if another has none. */
static bool has_list(const struct report *report, enum stack_kind kind)
{
    return report_measures(report, kind) || (kind == STACK_CPU && report->cpu.samples);
}

GArray *diff_find_changes(const struct diff *diff, enum stack_kind kind)
{
    if (!has_list(diff->before.report, kind) || !has_list(diff->after.report, kind))
        return NULL;

    GArray *changes = array_new(struct change);
    g_autoptr(GHashTable) index = bytes_table_new();
    add_side(changes, index, diff, &diff->after, kind);
    add_side(changes, index, diff, &diff->before, kind);
    g_array_sort(changes, by_difference);
    return changes;
}
