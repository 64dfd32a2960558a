/* Puts a report's lists in order, and adds them up by call site and by thread pool. */
#include "report/analysis/analysis.h"

#include <string.h>

#include "report/display/display.h"

enum {
    FINDING_SHARE_DIVISOR = 20 /* a merged finding must explain 1/20 of one of the costs */
};

static void drop_repeats(GPtrArray *array)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    gint kept = 0;

    for (guint i = 0; i < array->len; i++)
        if (g_hash_table_add(seen, array->pdata[i]))
            array->pdata[kept++] = array->pdata[i];
    g_ptr_array_set_size(array, kept);
}

/* They keep their order, in which each process's first is the one behind malloc(). */
static void combine_allocators(struct report *report)
{
    g_autoptr(GArray) all = report->allocators;
    g_autoptr(GHashTable) index = bytes_table_new();

    report->allocators = array_new(struct allocator);
    array_for_each(const struct allocator, each, all) {
        struct allocator *sum =
            array_item_with_key(report->allocators, index, fields_key(allocator_fields, each));
        if (sum->name)
            allocator_merge(sum, each);
        else
            *sum = *each;
    }
}

/* The time that a finding is ranked by. One too small to matter is no guide. A symptom comes after
 * any cause that is moderate by itself: threads that meet slow one another's work, and they meet
 * more where a heap's pages have to be faulted in again under its lock. */
static uint64_t rank_ns(const struct report *report, const struct finding *finding)
{
    uint64_t base_ns = report_cpu_cost(report).base_ns, gain_ns = finding->gain_ns;
    enum finding_kind kind = finding_kind_of(finding);

    if (kind == FINDING_ALLOCATOR_WORK
            ? report_leading_kind(report) != STACK_CPU
            : kind >= FINDING_FEW_ARENAS && kind < FINDING_KINDS && report_returns_much(report))
        gain_ns = MIN(gain_ns, base_ns / 100 * MODERATE_CPU_PERCENT);
    return (double)gain_ns < MODERATE_LOSS * (double)base_ns ? 0 : gain_ns;
}

/* Those of an older report have neither a gain nor a cost in memory. */
static int finding_by_gain(const void *left, const void *right, void *report)
{
    const struct finding *a = left, *b = right;
    int order = DESCENDING(rank_ns(report, a), rank_ns(report, b));

    if (!a->gain_ns && !b->gain_ns && !a->memory)
        return DESCENDING(a->wait_ns, b->wait_ns);
    order = order ? order : ASCENDING(finding_kind_of(a), finding_kind_of(b));
    return order ? order : DESCENDING(a->gain_ns, b->gain_ns);
}

/* A finding may have mattered in one process, and be minor in the merged report. In a severe
 * process it is not minor, however much the others waited. */
static bool finding_matters(const struct report *report, const struct finding *finding)
{
    struct part locks = report_severe_part(report, PART_LOCK_LOSS), cpu;
    uint64_t wait_ns = locks.count ? locks.totals.wait_ns : report->totals.wait_ns;
    uint64_t cost_ns = report_worst_cpu_cost(report, &cpu).all_ns;

    return (report_lock_severity(report) >= SEVERITY_MODERATE &&
            finding->wait_ns >= wait_ns / FINDING_SHARE_DIVISOR) ||
           (report_cpu_severity(report) >= SEVERITY_MODERATE &&
            finding->gain_ns >= cost_ns / FINDING_SHARE_DIVISOR);
}

static void rank_findings(struct report *report)
{
    GArray *findings = report->findings;

    /* A sum keeps the text of its first part, which is to be the one with most to win. */
    g_array_sort_with_data(findings, finding_by_gain, report);
    list_rank(finding_fields, findings);
    g_array_sort_with_data(findings, finding_by_gain, report);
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
    order = order ? order : g_strcmp0(a->call, b->call);
    return order ? order : g_strcmp0(a->program, b->program);
}

static int stack_by_key(const void *left, const void *right, void *key)
{
    const struct stack *a = *(struct stack *const *)left, *b = *(struct stack *const *)right;
    int by_count = DESCENDING(a->count, b->count), by_wait = DESCENDING(a->wait_ns, b->wait_ns);

    if (by_wait && (*(enum sort_key *)key == SORT_WAIT || !by_count))
        return by_wait;
    return by_count ? by_count : stack_by_name(a, b);
}

static void rank_lists(const struct field *fields, void *item)
{
    for (const struct field *field = fields; field->name; field++)
        if (field->type == FIELD_LIST)
            list_rank(field->fields, *(GArray **)field_place(field, item));
}

void report_rank(struct report *report, enum sort_key sort)
{
    report->sort = sort;
    report->has_several_programs = !report_only_program(report);
    drop_repeats(report->modules);
    drop_repeats(report->remarks);
    drop_repeats(report->hints);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        enum sort_key key = report_sort_key(report, kind);
        g_ptr_array_sort_with_data(report->stacks[kind], stack_by_key, &key);
        ptr_array_for_each(struct stack, stack, report->stacks[kind])
            rank_lists(stack_fields, stack);
    }
    rank_lists(kernel_fields, &report->kernel);
    list_rank(size_range_fields, report->size_classes);
    list_rank(lock_fields, report->locks);
    list_rank(thread_group_fields, report->threads);
    combine_allocators(report);
    rank_findings(report);
}

enum {
    LARGE_SHARE_DIVISOR = 4
};

static int site_by_key(const void *left, const void *right, void *key)
{
    const struct call_site *a = left, *b = right;
    return DESCENDING(waits_by_key(a->waits, *(enum sort_key *)key),
                      waits_by_key(b->waits, *(enum sort_key *)key));
}

/* Without lines, a function is one site: its offsets would mean nothing to the reader. */
static GBytes *site_key(const struct frame *frame, const char *program)
{
    const void *key[] = {frame->label, frame->file, GUINT_TO_POINTER(frame->line), program};
    return g_bytes_new(key, sizeof key);
}

GArray *report_call_sites(const struct report *report, enum stack_kind kind)
{
    GArray *sites = array_new(struct call_site);
    g_autoptr(GHashTable) index = bytes_table_new();
    enum sort_key key = report_sort_key(report, kind);

    ptr_array_for_each(const struct stack, stack, report->stacks[kind]) {
        const struct frame *frame = stack_first_program_frame(stack, NULL);
        if (!frame)
            continue;
        struct call_site *site = array_item_with_key(sites, index, site_key(frame, stack->program));
        if (!site->stacks++) {
            site->frame = frame;
            site->first = (guint)(stack_at - (const struct stack **)report->stacks[kind]->pdata);
            site->program = stack->program;
        }
        waits_add(&site->waits, stack_waits(stack));
    }
    g_array_sort_with_data(sites, site_by_key, &key);
    return sites;
}

bool call_sites_say_more(const struct report *report, enum stack_kind kind, const GArray *sites)
{
    if (!sites->len || g_array_index(sites, struct call_site, 0).stacks < 2)
        return false;

    enum sort_key key = report_sort_key(report, kind);
    return waits_by_key(stack_waits(report->stacks[kind]->pdata[0]), key) <
           waits_by_key(report_events(report, kind), key) / LARGE_SHARE_DIVISOR;
}

enum {
    CUT_NAME_BYTES = CAPTURE_NAME_BYTES - 1 /* the kernel keeps no more */
};

/* The name with a * for its last number. An earlier one tells pools apart, as in
 * pool-1-thread-3. */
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

static int pool_by_time(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    return DESCENDING(a->wait_ns, b->wait_ns);
}

GArray *report_thread_pools(const struct report *report)
{
    GArray *pools = array_new(struct thread_group);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new();
    g_autoptr(GHashTable) index = bytes_table_new();

    array_for_each(const struct thread_group, group, report->threads)
        g_ptr_array_add(patterns, (void *)pattern_of(group->name));
    array_for_each(const struct thread_group, group, report->threads) {
        const char *pattern = longest_pattern(patterns, group->name, pattern_of(group->name));
        const char *key[] = {pattern, group->program};
        struct thread_group *pool = array_item_with_key(pools, index, g_bytes_new(key, sizeof key));
        pool->program = group->program;
        pool->name = pool->name ? pattern : group->name;
        fields_add(thread_group_fields, pool, group);
    }
    g_array_sort(pools, pool_by_time);
    return pools;
}
