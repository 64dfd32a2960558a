#include "report/analysis/thread_pools.h"

#include <string.h>

#include "report/model/sums.h"

enum {
    CUT_NAME_BYTES = CAPTURE_NAME_BYTES - 1 /* the kernel keeps no more */
};

/* The name with a * for its last number. An earlier one tells pools apart, as in pool-1-thread-3.
 */
static const char *pattern_of(const char *name)
{
    size_t end = strlen(name);
    while (end && !g_ascii_isdigit(name[end - 1]))
        end--;
    size_t start = end;
    while (start && g_ascii_isdigit(name[start - 1]))
        start--;
    if (!end)
        return name;

    /* A longer number pushes out more of what follows it: "worker-9-consum", "worker-10-consu". */
    bool is_cut = strlen(name) == CUT_NAME_BYTES;
    /* In "pool-10-thread-", the thread's own number is what was cut off. */
    if (is_cut && strchr("-_#:/ ", name[CUT_NAME_BYTES - 1]))
        return name;
    return intern_printf("%.*s*%s", (int)start, name, name + end);
}

/* The pool of a name that may have been cut is one whose pattern only goes on for longer. */
static const char *longest_pattern(const GPtrArray *patterns, const char *name, const char *pattern)
{
    if (strlen(name) != CUT_NAME_BYTES || pattern == name || g_str_has_suffix(pattern, "*"))
        return pattern;
    for (guint i = 0; i < patterns->len; i++)
        if (g_str_has_prefix(patterns->pdata[i], pattern))
            pattern = patterns->pdata[i];
    return pattern;
}

static int by_time(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    return (a->wait_ns < b->wait_ns) - (a->wait_ns > b->wait_ns);
}

GArray *report_thread_pools(const struct report *report)
{
    const struct thread_group *groups = (const struct thread_group *)report->threads->data;
    GArray *pools = g_array_new(FALSE, TRUE, sizeof *groups);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new();
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL); /* a pool's index plus one */

    for (guint i = 0; i < report->threads->len; i++)
        g_ptr_array_add(patterns, (void *)pattern_of(groups[i].name));
    for (guint i = 0; i < report->threads->len; i++) {
        const char *pattern = longest_pattern(patterns, groups[i].name, patterns->pdata[i]);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, pattern));
        if (!number) {
            g_array_append_val(pools, groups[i]);
            g_hash_table_insert(numbers, (void *)pattern, GUINT_TO_POINTER(pools->len));
            continue;
        }
        struct thread_group *pool = &g_array_index(pools, struct thread_group, number - 1);
        pool->name = pattern;
        saturated_add_u32(&pool->threads, groups[i].threads);
        saturated_add(&pool->count, groups[i].count);
        saturated_add(&pool->wait_ns, groups[i].wait_ns);
    }
    g_array_sort(pools, by_time);
    return pools;
}
