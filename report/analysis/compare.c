#include "report/analysis/compare.h"

#include "report/model/sums.h"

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

GArray *match_stacks(const GPtrArray *before, const GPtrArray *after, enum key_detail detail)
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
