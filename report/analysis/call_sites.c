#include "report/analysis/call_sites.h"

#include "report/display/frames.h"
#include "report/model/sums.h"

enum {
    LARGE_SHARE_DIVISOR = 4
};

static uint64_t measure(struct waits waits, bool by_time)
{
    return by_time ? waits.wait_ns : waits.count;
}

static bool is_ranked_by_time(const struct report *report, enum role role)
{
    return role != ROLE_WAITER || report->sort == SORT_WAIT;
}

static int by_measure(const void *left, const void *right, void *by_time)
{
    uint64_t a = measure(((const struct call_site *)left)->waits, *(bool *)by_time);
    uint64_t b = measure(((const struct call_site *)right)->waits, *(bool *)by_time);
    return (a < b) - (a > b);
}

/* Without lines, a function is one site: its offsets would mean nothing to the reader. */
static GBytes *site_key(const struct frame *frame)
{
    const void *key[] = {frame->label, frame->file, GUINT_TO_POINTER(frame->line)};
    return g_bytes_new(key, sizeof key);
}

GArray *report_call_sites(const struct report *report, enum role role)
{
    const GPtrArray *stacks = report_stacks(report, role);
    GArray *sites = g_array_new(FALSE, TRUE, sizeof(struct call_site));
    g_autoptr(GHashTable) numbers = bytes_table_new(); /* a site's index plus one */
    bool by_time = is_ranked_by_time(report, role);

    for (guint i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        struct call_site first = {.frame = stack_first_program_frame(stack, NULL)};
        if (!first.frame)
            continue;
        g_autoptr(GBytes) key = site_key(first.frame);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
        if (!number) {
            number = g_array_append_val(sites, first)->len;
            g_hash_table_insert(numbers, g_bytes_ref(key), GUINT_TO_POINTER(number));
        }
        struct call_site *site = &g_array_index(sites, struct call_site, number - 1);
        saturated_add(&site->waits.count, stack->count);
        saturated_add(&site->waits.wait_ns, stack->wait_ns);
        site->stacks++;
    }
    g_array_sort_with_data(sites, by_measure, &by_time);
    return sites;
}

bool call_sites_say_more(const struct report *report, enum role role, const GArray *sites)
{
    if (!sites->len || g_array_index(sites, struct call_site, 0).stacks < 2)
        return false;

    const struct stack *top = report_stacks(report, role)->pdata[0];
    bool by_time = is_ranked_by_time(report, role);
    return measure((struct waits){top->count, top->wait_ns}, by_time) <
           measure(report_events(report, role), by_time) / LARGE_SHARE_DIVISOR;
}
