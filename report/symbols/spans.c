#include "report/symbols/spans.h"

GArray *spans_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct span));
}

void spans_add(GArray *spans, struct span span)
{
    if (span.start && span.start < span.end)
        g_array_append_val(spans, span);
}

static int by_start(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

void spans_sort(GArray *spans)
{
    g_array_sort(spans, by_start);
}

const struct span *spans_before(const GArray *spans, uint64_t address)
{
    guint low = 0, high = spans->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(spans, struct span, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &g_array_index(spans, struct span, low - 1) : NULL;
}

const struct span *spans_find(const GArray *spans, uint64_t address)
{
    const struct span *span = spans_before(spans, address);
    return span && address < span->end ? span : NULL;
}
