/* The comparison that `heapjam diff` makes. */
#include "report/analysis/analysis.h"

#include <math.h>

/* Matches the stacks of two reports, for `diff`. */

static struct stack_pair *pair_for(GArray *pairs, GHashTable *indices, const struct stack *stack,
                                   enum key_detail detail)
{
    g_autoptr(GBytes) key = stack_key(stack, detail);
    void *index;
    if (!g_hash_table_lookup_extended(indices, key, NULL, &index)) {
        struct stack_pair pair = {.stack = stack};
        index = GUINT_TO_POINTER(pairs->len);
        g_array_append_val(pairs, pair);
        g_hash_table_insert(indices, g_bytes_ref(key), index);
    }
    return &g_array_index(pairs, struct stack_pair, GPOINTER_TO_UINT(index));
}

static void add_figures(struct waits *waits, uint64_t *released_bytes, const struct stack *stack)
{
    waits->count = saturated_sum(waits->count, stack->count);
    waits->wait_ns = saturated_sum(waits->wait_ns, stack->wait_ns);
    saturated_add(released_bytes, stack->released_bytes);
}

/* A struct stack_pair for each key in either list. The pairs point into the lists. */
static GArray *match_stacks(const GPtrArray *before, const GPtrArray *after, enum key_detail detail)
{
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct stack_pair));
    g_autoptr(GHashTable) indices =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (unsigned i = 0; i < after->len; i++) {
        struct stack_pair *pair = pair_for(pairs, indices, after->pdata[i], detail);
        add_figures(&pair->after, &pair->released_after, after->pdata[i]);
    }
    for (unsigned i = 0; i < before->len; i++) {
        struct stack_pair *pair = pair_for(pairs, indices, before->pdata[i], detail);
        add_figures(&pair->before, &pair->released_before, before->pdata[i]);
    }
    return pairs;
}

/* The comparison that `heapjam diff` makes. */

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
