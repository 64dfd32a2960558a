#include "report/load/capture_allocators.h"

#include "report/model/sums.h"

static const char *name_of(const struct capture_allocator *allocator)
{
    return *allocator->name ? intern_string(allocator->name) : allocator_unknown().name;
}

void capture_allocator_labels(const struct capture *capture, const char *labels[CAPTURE_ALLOCATORS])
{
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++) {
        const struct capture_allocator *allocator = &capture->allocators[i];
        labels[i] = name_of(allocator);
        if (i && *allocator->module && !(allocator->flags & ALLOCATOR_IS_SPARE))
            labels[i] = intern_printf("%s in %s", labels[i], path_basename(allocator->module));
        for (unsigned k = 0; k < i; k++)
            if (labels[k] == labels[i])
                labels[i] = intern_printf("%s (%u)", labels[i], i + 1);
    }
}

static struct allocator allocator_of(const struct capture_allocator *from, const char *label)
{
    return (struct allocator){
        .label = label,
        .name = name_of(from),
        .version = intern_string(from->version),
        .note = intern_string(from->note),
        .module = intern_string(from->module),
        .prefix = intern_string(from->prefix),
        .settings = intern_string(from->settings),
        .coverage = from->coverage,
        .limit_set_by_mallopt = from->flags & ALLOCATOR_LIMIT_SET_BY_MALLOPT,
        .arena_limit = from->arena_limit,
        .arena_default = from->arena_default,
        .thread_cache_max = saturated_sum(from->thread_cache_max, 0),
    };
}

/* Returns whether any thread waited for it, or it made a system call. */
static bool add_up_use(struct allocator *allocator, const struct report *report)
{
    bool is_used = false;

    for (guint i = 0; i < report->locks->len; i++) {
        const struct lock *lock = &g_array_index(report->locks, struct lock, i);
        if (lock->allocator != allocator->label)
            continue;
        saturated_add(&allocator->count, lock->count);
        saturated_add(&allocator->wait_ns, lock->wait_ns);
        is_used = true;
    }
    for (guint i = 0; i < report->kernel_stacks->len && !is_used; i++)
        is_used = ((struct stack *)report->kernel_stacks->pdata[i])->allocator == allocator->label;
    return is_used;
}

void report_add_allocators(struct report *report, const struct capture *capture,
                           const char *const labels[CAPTURE_ALLOCATORS])
{
    /* The symbols gave this, for a capture that lacks it. */
    const char *prefix = report->allocator.prefix;
    guint main = 0;

    report->kernel.measured = true;
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++) {
        const struct capture_allocator *from = &capture->allocators[i];
        struct allocator allocator = allocator_of(from, labels[i]);
        if (!add_up_use(&allocator, report) && i &&
            (!*from->name || from->flags & ALLOCATOR_IS_SPARE))
            continue;
        if (from->flags & ALLOCATOR_IS_MAIN)
            main = report->allocators->len;
        report->kernel.measured &= (from->flags & ALLOCATOR_KERNEL_CALLS_SEEN) != 0;
        g_array_append_val(report->allocators, allocator);
    }

    struct allocator *list = (void *)report->allocators->data, *summary = &report->allocator;
    list[main].prefix = list[main].prefix ? list[main].prefix : prefix;
    *summary = list[main];
    summary->label = NULL;
    summary->count = summary->wait_ns = 0;
    for (guint i = 0; i < report->allocators->len; i++)
        allocator_merge_coverage(summary, &list[i]);
    if (summary->coverage == COVERAGE_NONE && report->totals.count)
        summary->coverage = COVERAGE_PARTIAL;
}

bool capture_sees_no_waits(const struct capture *capture)
{
    for (unsigned i = 0; i < CAPTURE_ALLOCATORS; i++)
        if (capture->allocators[i].coverage != COVERAGE_NONE &&
            !(capture->allocators[i].flags & ALLOCATOR_IS_SPARE))
            return false;
    return true;
}
