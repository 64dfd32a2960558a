/* GLib's sorts are stable and ties are broken by name, so the result does not depend on the order
 * of the input. */
#include "report/analysis/rank.h"

#include <string.h>

#include "report/analysis/verdict.h"
#include "report/model/sums.h"

#define DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

enum {
    FINDING_SHARE_DIVISOR = 20 /* a merged finding must explain 1/20 of one of the costs */
};

/* Sorts, and adds up the neighbours that compare equal. */
static void sort_and_combine(GArray *array, GCompareFunc compare,
                             void (*add)(void *into, const void *from))
{
    size_t bytes = g_array_get_element_size(array);
    guint kept = 0;

    g_array_sort(array, compare);
    for (guint i = 0; i < array->len; i++) {
        char *item = array->data + i * bytes, *next = array->data + kept * bytes;
        if (kept && compare(next - bytes, item) == 0) {
            add(next - bytes, item);
        } else {
            memmove(next, item, bytes);
            kept++;
        }
    }
    g_array_set_size(array, kept);
}

static void drop_repeats(GPtrArray *array)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    gint kept = 0;

    for (guint i = 0; i < array->len; i++)
        if (g_hash_table_add(seen, array->pdata[i]))
            array->pdata[kept++] = array->pdata[i];
    g_ptr_array_set_size(array, kept);
}

static int by_size(const void *left, const void *right)
{
    const struct size_range *a = left, *b = right;
    if (a->known != b->known)
        return DESCENDING(a->known, b->known);
    return a->min != b->min ? DESCENDING(b->min, a->min) : DESCENDING(b->max, a->max);
}

static void size_range_add(void *sum, const void *part)
{
    struct size_range *into = sum;
    const struct size_range *from = part;
    saturated_add(&into->count, from->count);
    saturated_add(&into->wait_ns, from->wait_ns);
}

/* For items that start with their name. */
static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int lock_by_name(const void *left, const void *right)
{
    const struct lock *a = left, *b = right;
    return a->name != b->name ? strcmp(a->name, b->name) : g_strcmp0(a->allocator, b->allocator);
}

static void lock_add_up(void *sum, const void *part)
{
    struct lock *into = sum;
    const struct lock *from = part;
    saturated_add(&into->count, from->count);
    saturated_add(&into->wait_ns, from->wait_ns);
    keep_max(&into->max_wait_ns, from->max_wait_ns);
    saturated_add(&into->unfinished_count, from->unfinished_count);
    saturated_add(&into->unfinished_ns, from->unfinished_ns);
    saturated_add_u32(&into->threads, from->threads);
    saturated_add_u32(&into->allocating_threads, from->allocating_threads);
}

static int lock_by_time(const void *a, const void *b)
{
    return DESCENDING(((const struct lock *)a)->wait_ns, ((const struct lock *)b)->wait_ns);
}

static void held_lock_add(void *sum, const void *part)
{
    struct held_lock *into = sum;
    const struct held_lock *from = part;
    saturated_add(&into->count, from->count);
    saturated_add(&into->wait_ns, from->wait_ns);
}

static int held_lock_by_time(const void *left, const void *right)
{
    const struct held_lock *a = left, *b = right;
    return DESCENDING(a->wait_ns, b->wait_ns);
}

static void thread_group_add(void *sum, const void *part)
{
    struct thread_group *into = sum;
    const struct thread_group *from = part;
    saturated_add_u32(&into->threads, from->threads);
    saturated_add(&into->count, from->count);
    saturated_add(&into->wait_ns, from->wait_ns);
}

static int thread_group_by_time(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    return DESCENDING(a->wait_ns, b->wait_ns);
}

static void kernel_calls_add(void *sum, const void *part)
{
    struct kernel_calls *into = sum;
    const struct kernel_calls *from = part;
    saturated_add(&into->count, from->count);
    saturated_add(&into->time_ns, from->time_ns);
    saturated_add(&into->released_bytes, from->released_bytes);
}

static int kernel_calls_by_time(const void *left, const void *right)
{
    const struct kernel_calls *a = left, *b = right;
    return DESCENDING(a->time_ns, b->time_ns);
}

/* They keep their order, in which each process's first is the one behind malloc(). */
static void combine_allocators(GArray *allocators)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    guint kept = 0;

    for (guint i = 0; i < allocators->len; i++) {
        struct allocator each = g_array_index(allocators, struct allocator, i);
        struct allocator *earlier = g_hash_table_lookup(places, each.label);
        if (earlier) {
            allocator_merge(earlier, &each);
            continue;
        }
        earlier = &g_array_index(allocators, struct allocator, kept++);
        *earlier = each;
        g_hash_table_insert(places, (void *)each.label, earlier);
    }
    g_array_set_size(allocators, kept);
}

static int finding_by_name(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->id != b->id ? strcmp(a->id, b->id) : g_strcmp0(a->allocator, b->allocator);
}

/* Those of an older report have no gain. */
static int finding_by_gain(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->gain_ns != b->gain_ns ? DESCENDING(a->gain_ns, b->gain_ns)
                                    : DESCENDING(a->wait_ns, b->wait_ns);
}

/* Adds up the times, and keeps the text of the process that has most to win. */
static void finding_add(void *sum, const void *part)
{
    struct finding *into = sum, before = *into;
    const struct finding *from = part;

    if (finding_by_gain(from, into) < 0)
        *into = *from;
    into->wait_ns = saturated_sum(before.wait_ns, from->wait_ns);
    into->gain_ns = saturated_sum(before.gain_ns, from->gain_ns);
}

/* A finding may have mattered in one process, and be minor in the merged report. In a severe
 * process it is not minor, however much the others waited. */
static bool finding_matters(const struct report *report, const struct finding *finding)
{
    struct part locks = report_severe_part(report, PART_LOCK_LOSS);
    struct part kernel = report_severe_part(report, PART_KERNEL_LOSS);
    uint64_t wait_ns = locks.count ? locks.totals.wait_ns : report->totals.wait_ns;
    uint64_t cost_ns = kernel.count ? kernel.totals.kernel_cost_ns : report_kernel_cost_ns(report);

    return (report_lock_severity(report) >= SEVERITY_MODERATE &&
            finding->wait_ns >= wait_ns / FINDING_SHARE_DIVISOR) ||
           (report_kernel_severity(report) >= SEVERITY_MODERATE &&
            finding->gain_ns >= cost_ns / FINDING_SHARE_DIVISOR);
}

static void rank_findings(struct report *report)
{
    GArray *findings = report->findings;

    sort_and_combine(findings, finding_by_name, finding_add);
    g_array_sort(findings, finding_by_gain);
    for (guint i = findings->len; report->processes->len > 1 && i--;)
        if (!finding_matters(report, &g_array_index(findings, struct finding, i)))
            g_array_remove_index(findings, i);
}

static int stack_by_name(const struct stack *a, const struct stack *b)
{
    for (guint i = 0; i < a->frames->len && i < b->frames->len; i++) {
        const struct frame *x = a->frames->pdata[i], *y = b->frames->pdata[i];
        if (x->label != y->label)
            return strcmp(x->label, y->label);
        if (x->place != y->place)
            return strcmp(x->place, y->place);
    }
    int order = DESCENDING(b->frames->len, a->frames->len);
    order = order ? order : strcmp(a->operation, b->operation);
    return order ? order : g_strcmp0(a->call, b->call);
}

static int stack_by_key(const void *left, const void *right, void *key)
{
    const struct stack *a = *(struct stack *const *)left, *b = *(struct stack *const *)right;
    int by_count = DESCENDING(a->count, b->count), by_wait = DESCENDING(a->wait_ns, b->wait_ns);

    if (by_wait && (*(enum sort_key *)key == SORT_WAIT || !by_count))
        return by_wait;
    return by_count ? by_count : stack_by_name(a, b);
}

static void rank_stacks(GPtrArray *stacks, enum sort_key key)
{
    g_ptr_array_sort_with_data(stacks, stack_by_key, &key);
    for (guint i = 0; i < stacks->len; i++) {
        struct stack *stack = stacks->pdata[i];
        sort_and_combine(stack->size_classes, by_size, size_range_add);
        sort_and_combine(stack->locks, by_name, held_lock_add);
        g_array_sort(stack->locks, held_lock_by_time);
    }
}

void report_rank(struct report *report, enum sort_key sort)
{
    report->sort = sort;
    drop_repeats(report->modules);
    drop_repeats(report->remarks);
    rank_stacks(report->stacks, sort);
    rank_stacks(report->holders, SORT_WAIT);
    rank_stacks(report->kernel_stacks, SORT_WAIT);
    sort_and_combine(report->kernel_calls, by_name, kernel_calls_add);
    g_array_sort(report->kernel_calls, kernel_calls_by_time);
    combine_allocators(report->allocators);
    sort_and_combine(report->size_classes, by_size, size_range_add);
    sort_and_combine(report->locks, lock_by_name, lock_add_up);
    g_array_sort(report->locks, lock_by_time);
    sort_and_combine(report->threads, by_name, thread_group_add);
    g_array_sort(report->threads, thread_group_by_time);
    rank_findings(report);
}
