/* The state of `heapjam top`. */
#include "report/commands/watch.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"

#define ROW_FORMAT "%11s %8s  %-8s %-14s %s"

enum {
    ROW_FRAMES = 6,
    NAME_COLUMNS = 40,
};

void watch_begin_update(struct watch *watch)
{
    intern_scratch_begin();
    if (watch->follower.earlier) {
        watch->now = follower_window(&watch->follower);
    } else {
        watch->now = report_copy(watch->follower.latest);
        report_add_findings(watch->now);
    }
}

void watch_end_update(struct watch *watch)
{
    g_clear_pointer(&watch->now, report_free);
    intern_scratch_end();
}

bool watch_update(struct watch *watch)
{
    if (watch->updates_left && --watch->updates_left == 0)
        return false;

    watch_end_update(watch);
    if (!follower_read(&watch->follower, &watch->error) || !watch->follower.earlier)
        return false;
    watch_begin_update(watch);
    return !watch->follower.end;
}

static uint64_t span_ns(const struct watch *watch)
{
    return report_duration_ns(watch->now);
}

static void add_row(GArray *rows, struct watch_row row)
{
    if (row.waits.count)
        g_array_append_val(rows, row);
}

static int hottest_first(const void *one, const void *other, void *key)
{
    uint64_t a = waits_by_key(((const struct watch_row *)one)->waits, *(enum sort_key *)key);
    uint64_t b = waits_by_key(((const struct watch_row *)other)->waits, *(enum sort_key *)key);
    return DESCENDING(a, b);
}

GArray *watch_rows(const struct watch *watch, enum stack_kind kind)
{
    const GPtrArray *stacks = watch->now->stacks[kind];
    GArray *rows = array_new(struct watch_row);
    ptr_array_for_each(const struct stack, stack, stacks)
        add_row(rows, (struct watch_row){stack, stack_waits(stack)});
    add_row(rows, (struct watch_row){.waits = report_unattributed(watch->now, kind)});
    enum sort_key key = stack_lists[kind].is_of_waits ? watch->sort : SORT_WAIT;
    g_array_sort_with_data(rows, hottest_first, &key);
    return rows;
}

static struct words threads_lost(const struct watch *watch, uint64_t wait_ns)
{
    return words_threads(per_second(wait_ns, span_ns(watch)) / 1e9);
}

static const char *describe_rates(const struct watch *watch)
{
    const struct totals *totals = &watch->now->totals;
    return intern_printf("Last %s: %s waits/s, %s threads waiting on average, %s right now",
                         words_duration(span_ns(watch)).text,
                         words_rate(per_second(totals->count, span_ns(watch))).text,
                         threads_lost(watch, report_waiting_ns(watch->now)).text,
                         words_count(totals->unfinished_count).text);
}

/* For words_bytes() and words_duration(). */
static uint64_t whole_rate(const struct watch *watch, uint64_t amount)
{
    return (uint64_t)MIN(per_second(amount, span_ns(watch)), (double)(INT64_MAX / 2));
}

static const char *describe_kernel_rates(const struct watch *watch)
{
    const struct kernel_totals *kernel = &watch->now->kernel;

    if (!kernel->count)
        return kernel->measured ? "System calls: none" : "System calls: not measured";
    return intern_printf("System calls: %s%s/s taking %s/s, %s/s given back, %s faults/s",
                         kernel->measured ? "" : "at least ",
                         words_rate(per_second(kernel->count, span_ns(watch))).text,
                         words_duration(whole_rate(watch, kernel->time_ns)).text,
                         words_bytes(whole_rate(watch, kernel->returned_bytes)).text,
                         words_rate(per_second(kernel->minor_faults, span_ns(watch))).text);
}

GPtrArray *watch_heading(const struct watch *watch)
{
    const struct report *now = watch->follower.latest;
    GPtrArray *lines = g_ptr_array_new();
    strings_add(lines, "heapjam: %s", words_escaped(report_title(now)));
    g_ptr_array_add(lines, (void *)describe_rates(watch));
    strings_add(lines, "In all: %s, %s, %s threads waiting on average",
                words_count_of(now->totals.count, "wait").text,
                words_duration(now->totals.wait_ns).text,
                words_threads(report_threads_lost(now)).text);
    g_ptr_array_add(lines, (void *)describe_kernel_rates(watch));
    strings_add(lines, "Own work: %s", report_own_share(watch->now));
    if (now->allocator.coverage != COVERAGE_FULL)
        strings_add(lines, "Not everything can be seen. %s", words_escaped(now->allocator.note));
    ptr_array_for_each(const char, remark, now->remarks)
        strings_add(lines, "%s", words_escaped(remark));
    return lines;
}

const char *watch_column_names(enum stack_kind kind)
{
    const struct stack_list *list = &stack_lists[kind];
    return intern_printf(ROW_FORMAT, list->top.rate, "THREADS", list->top.call, list->top.bytes,
                         list->top.stack);
}

/* Starts at the program's own frames, which the standard library's would push off the line. */
static const char *describe_callers(const struct stack *stack, bool shorten)
{
    unsigned at = 0;
    const struct frame *frame = stack ? stack_first_program_frame(stack, &at) : NULL;
    if (!frame)
        return FRAME_NO_STACK;
    g_autoptr(GString) callers = g_string_new(at ? "... < " : "");
    for (unsigned i = 0; frame && i < ROW_FRAMES;
         i++, frame = stack_next_program_frame(stack, &at)) {
        g_string_append_printf(callers, "%s%s", i ? " < " : "",
                               words_short_name(frame->label, shorten ? NAME_COLUMNS : G_MAXUINT));
        if (!i && frame->line)
            g_string_append_printf(callers, " (%s)", words_escaped(frame->place));
    }
    if (frame)
        g_string_append(callers, " < ...");
    return intern_or_empty(callers->str);
}

const char *watch_row_text(const struct watch *watch, const struct watch_row *row, bool shorten)
{
    const struct stack *stack = row->stack;
    const char *callers = describe_callers(stack, shorten), *call = "";
    struct words bytes = {""};

    if (stack) {
        call = stack->call ? stack->call : stack->operation;
        bytes = stack->call ? words_bytes(whole_rate(watch, stack->returned_bytes))
                            : words_stack_sizes(stack);
        if (stack->call)
            callers = intern_printf("%s < %s", words_escaped(stack->operation), callers);
        if (report_shown_label(watch->now, stack->allocator))
            callers = intern_printf("[%s] %s", words_escaped(stack->allocator), callers);
    }
    return intern_printf(ROW_FORMAT, words_rate(per_second(row->waits.count, span_ns(watch))).text,
                         threads_lost(watch, row->waits.wait_ns).text, words_escaped(call),
                         bytes.text, callers);
}

const char *watch_idle_text(const struct watch *watch)
{
    const struct report *now = watch->now;
    bool of_waits = watch->kind == STACK_WAITER;

    if (!report_measures(now, watch->kind) ||
        (of_waits && now->allocator.coverage != COVERAGE_FULL))
        return stack_lists[watch->kind].top.idle_unseen;
    return of_waits && now->totals.unfinished_count ? "No wait ended in this time."
                                                    : stack_lists[watch->kind].top.idle;
}
