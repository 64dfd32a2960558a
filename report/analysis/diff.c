#include "report/analysis/diff.h"

#include <math.h>

#include "report/analysis/emphasis.h"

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
    if (!change->pair.before.count != !change->pair.after.count)
        return change->pair.after.count ? CHANGE_APPEARED : CHANGE_WENT;
    return direction_of(change->before, change->after);
}

static int by_difference(const void *one, const void *other)
{
    const struct change *a = one;
    const struct change *b = other;
    double excess = fabs(a->after - a->before) - fabs(b->after - b->before);
    return (excess < 0) - (excess > 0);
}

GArray *diff_find_changes(const struct diff *diff, const GPtrArray *before, const GPtrArray *after)
{
    g_autoptr(GArray) pairs = match_stacks(before, after, KEY_FUNCTIONS);
    GArray *changes = g_array_sized_new(FALSE, FALSE, sizeof(struct change), pairs->len);
    for (unsigned i = 0; i < pairs->len; i++) {
        struct change change = {.pair = g_array_index(pairs, struct stack_pair, i)};
        change.before =
            figure_of(diff, &diff->before, waits_by_key(change.pair.before, diff->sort));
        change.after = figure_of(diff, &diff->after, waits_by_key(change.pair.after, diff->sort));
        change.kind = kind_of(&change);
        g_array_append_val(changes, change);
    }
    g_array_sort(changes, by_difference);
    return changes;
}
