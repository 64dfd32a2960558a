#include "report/formats/html/rows.h"

#include <inttypes.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/html/escape.h"

enum {
    NAME_COLUMNS = 100
};

struct ranking {
    const GArray *weights;
    bool by_time;
};

static uint64_t weight_of(const struct ranking *ranking, const void *index)
{
    struct waits waits = g_array_index(ranking->weights, struct waits, *(const guint *)index);
    return ranking->by_time ? waits.wait_ns : waits.count;
}

static int heaviest_first(const void *left, const void *right, void *ranking)
{
    uint64_t a = weight_of(ranking, left), b = weight_of(ranking, right);
    return (a < b) - (a > b);
}

static GArray *rank_all(const GArray *weights, bool by_time)
{
    GArray *order = g_array_sized_new(FALSE, FALSE, sizeof(guint), weights->len);
    for (guint i = 0; i < weights->len; i++)
        g_array_append_val(order, i);
    g_array_sort_with_data(order, heaviest_first, &(struct ranking){weights, by_time});
    return order;
}

GArray *html_rank_rows(const GArray *weights, enum sort_key sort, guint top)
{
    GArray *rows = rank_all(weights, sort == SORT_WAIT);
    if (top >= weights->len)
        return rows;

    g_autoptr(GArray) others = rank_all(weights, sort != SORT_WAIT);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    g_array_set_size(rows, top);
    for (guint i = 0; i < top; i++)
        g_hash_table_add(taken, GUINT_TO_POINTER(g_array_index(rows, guint, i)));
    for (guint i = 0; i < top; i++)
        if (!g_hash_table_contains(taken, GUINT_TO_POINTER(g_array_index(others, guint, i))))
            g_array_append_val(rows, g_array_index(others, guint, i));
    return rows;
}

/* At least 1% unless `part` is 0, so that a small bar is still visible. */
static double bar_percent(uint64_t part, uint64_t whole)
{
    return part ? CLAMP(100.0 * (double)part / (double)MAX(whole, 1), 1.0, 100.0) : 0;
}

void html_open_bar(FILE *out, const char *tag, struct waits part, struct waits whole)
{
    fprintf(out, "<%s style=\"--count:%.1f%%;--time:%.1f%%\"", tag,
            bar_percent(part.count, whole.count), bar_percent(part.wait_ns, whole.wait_ns));
}

void html_open_row(FILE *out, const char *tag, struct waits part, struct waits whole, bool hidden)
{
    html_open_bar(out, tag, part, whole);
    fprintf(out, " data-count=\"%" PRIu64 "\" data-time=\"%" PRIu64 "\"%s", part.count,
            part.wait_ns, hidden ? " hidden" : "");
}

void html_label(FILE *out, const struct report *report, const char *label)
{
    if (report_shown_label(report, label))
        html_printf(out, " <small class=\"label\">%s</small>", words_escaped(label));
}

void html_frame(FILE *out, const struct frame *frame)
{
    html_printf(out, "%s", words_short_name(frame->label, NAME_COLUMNS));
    if (frame->place != frame->label)
        html_printf(out, " <small class=\"place\">%s</small>", words_escaped(frame->place));
}
