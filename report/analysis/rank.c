/* Puts a report's lists in order, and adds them up by call site and by thread pool. */
#include "report/analysis/analysis.h"

#include <string.h>

#include "report/display/display.h"

/* GLib's sorts are stable and ties are broken by name, so the result does not depend on the order
 * of the input. */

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

/* Stacks added up by the line of the program's own code that they come from. */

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

/* Threads whose names differ only in their numbers, added up. */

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
