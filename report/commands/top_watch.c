#include "report/commands/top_watch.h"

#include "report/analysis/compare.h"
#include "report/analysis/emphasis.h"
#include "report/display/figures.h"
#include "report/display/frames.h"
#include "report/display/names.h"
#include "report/model/sums.h"

#define ROW_FORMAT "%11s %8s  %-8s %-14s %s"

enum {
    ROW_FRAMES = 6,
    NAME_COLUMNS = 40,
};

static const struct process *host_of(const struct report *report)
{
    return &g_array_index(report->processes, struct process, 0);
}

static bool is_same_host(const struct report *one, const struct report *other)
{
    return other->processes->len == 1 && host_of(one)->pid == host_of(other)->pid &&
           host_of(one)->start_realtime_ns == host_of(other)->start_realtime_ns;
}

bool watch_is_live(const struct watch *watch)
{
    return watch->now->processes->len == 1 && host_of(watch->now)->ending == PROCESS_RUNNING;
}

bool watch_update(struct watch *watch)
{
    if (watch->updates_left && --watch->updates_left == 0)
        return false;

    struct report *report = input_reader_load(watch->reader, watch->path, &watch->error);
    if (!report) {
        /* `heapjam run` removes the captures that it was not asked to keep. */
        watch->host_ended = !g_file_test(watch->path, G_FILE_TEST_EXISTS);
        if (watch->host_ended)
            g_clear_error(&watch->error);
        return false;
    }
    if (!is_same_host(watch->now, report)) {
        report_free(report);
        watch->host_ended = true;
        return false;
    }
    report_free(watch->earlier);
    watch->earlier = watch->now;
    watch->now = report;
    watch->host_ended = !watch_is_live(watch);
    return !watch->host_ended;
}

/* A live capture is not copied in one instant, so a figure may seem to fall a little. */
static uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? after - before : 0;
}

static uint64_t span_ns(const struct watch *watch)
{
    return growth(report_duration_ns(watch->earlier), report_duration_ns(watch->now));
}

static void add_row(GArray *rows, const struct stack_pair *pair)
{
    struct watch_row row = {
        .stack = pair->stack,
        .waits = {growth(pair->before.count, pair->after.count),
                  growth(pair->before.wait_ns, pair->after.wait_ns)},
        .released_bytes = growth(pair->released_before, pair->released_after),
    };
    if (row.waits.count)
        g_array_append_val(rows, row);
}

static int hottest_first(const void *one, const void *other, void *key)
{
    uint64_t a = waits_by_key(((const struct watch_row *)one)->waits, *(enum sort_key *)key);
    uint64_t b = waits_by_key(((const struct watch_row *)other)->waits, *(enum sort_key *)key);
    return (a < b) - (a > b);
}

GArray *watch_rows(const struct watch *watch, enum role role)
{
    const struct report *earlier = watch->earlier;
    const struct report *now = watch->now;
    g_autoptr(GArray) pairs =
        match_stacks(report_stacks(earlier, role), report_stacks(now, role), KEY_SITES);
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct watch_row));
    for (unsigned i = 0; i < pairs->len; i++)
        add_row(rows, &g_array_index(pairs, struct stack_pair, i));
    add_row(rows, &(struct stack_pair){.before = report_unattributed(earlier, role),
                                       .after = report_unattributed(now, role)});
    enum sort_key key = role == ROLE_KERNEL ? SORT_WAIT : watch->sort;
    g_array_sort_with_data(rows, hottest_first, &key);
    return rows;
}

static struct words threads_lost(const struct watch *watch, uint64_t wait_ns)
{
    return words_threads(per_second(wait_ns, span_ns(watch)) / 1e9);
}

static char *describe_rates(const struct watch *watch)
{
    const struct totals *before = &watch->earlier->totals;
    const struct totals *after = &watch->now->totals;
    uint64_t wait_ns = growth(saturated_sum(before->wait_ns, before->unfinished_ns),
                              saturated_sum(after->wait_ns, after->unfinished_ns));
    return g_strdup_printf(
        "Last %s: %s waits/s, %s threads waiting on average, %s right now",
        words_duration(span_ns(watch)).text,
        words_rate(per_second(growth(before->count, after->count), span_ns(watch))).text,
        threads_lost(watch, wait_ns).text, words_count(after->unfinished_count).text);
}

/* For words_bytes() and words_duration(). */
static uint64_t whole_rate(const struct watch *watch, uint64_t amount)
{
    return (uint64_t)MIN(per_second(amount, span_ns(watch)), (double)(INT64_MAX / 2));
}

/* The host notes its faults only when it records something, so an idle one has no rate of them. */
static char *describe_kernel_rates(const struct watch *watch)
{
    const struct kernel_totals *before = &watch->earlier->kernel;
    const struct kernel_totals *after = &watch->now->kernel;
    uint64_t calls = growth(before->count, after->count), span = span_ns(watch);

    if (!calls)
        return g_strdup(after->measured ? "System calls: none" : "System calls: not measured");
    return g_strdup_printf(
        "System calls: %s%s/s taking %s/s, %s/s given back, %s faults/s",
        after->measured ? "" : "at least ", words_rate(per_second(calls, span)).text,
        words_duration(whole_rate(watch, growth(before->time_ns, after->time_ns))).text,
        words_bytes(whole_rate(watch, growth(before->released_bytes, after->released_bytes))).text,
        words_rate(per_second(growth(before->minor_faults, after->minor_faults), span)).text);
}

GPtrArray *watch_heading(const struct watch *watch)
{
    const struct report *now = watch->now;
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(lines, g_strdup_printf("heapjam: %s", words_escaped(report_title(now))));
    g_ptr_array_add(lines, describe_rates(watch));
    g_ptr_array_add(lines, g_strdup_printf("In all: %s, %s, %s threads waiting on average",
                                           words_count_of(now->totals.count, "wait").text,
                                           words_duration(now->totals.wait_ns).text,
                                           words_threads(report_threads_lost(now)).text));
    g_ptr_array_add(lines, describe_kernel_rates(watch));
    if (now->allocator.coverage != COVERAGE_FULL)
        g_ptr_array_add(lines, g_strdup_printf("Not everything can be seen. %s",
                                               words_escaped(now->allocator.note)));
    for (unsigned i = 0; i < now->remarks->len; i++)
        g_ptr_array_add(lines, g_strdup(words_escaped(now->remarks->pdata[i])));
    return lines;
}

char *watch_column_names(enum role role)
{
    if (role == ROLE_KERNEL)
        return g_strdup_printf(ROW_FORMAT, "CALLS/S", "THREADS", "SYSCALL", "GIVEN BACK/S",
                               "CALLER");
    return g_strdup_printf(ROW_FORMAT, role == ROLE_HOLDER ? "HOLDS/S" : "WAITS/S", "THREADS",
                           "CALL", "SIZE", role == ROLE_HOLDER ? "HOLDER" : "WAITER");
}

/* Starts at the program's own frames, which the standard library's would push off the line. */
static char *describe_callers(const struct stack *stack, bool shorten)
{
    unsigned at = 0;
    const struct frame *frame = stack ? stack_first_program_frame(stack, &at) : NULL;
    if (!frame)
        return g_strdup(FRAME_NO_STACK);
    GString *callers = g_string_new(at ? "... < " : "");
    for (unsigned i = 0; frame && i < ROW_FRAMES;
         i++, frame = stack_next_program_frame(stack, &at)) {
        g_string_append_printf(callers, "%s%s", i ? " < " : "",
                               words_short_name(frame->label, shorten ? NAME_COLUMNS : G_MAXUINT));
        if (!i && frame->line)
            g_string_append_printf(callers, " (%s)", words_escaped(frame->place));
    }
    if (frame)
        g_string_append(callers, " < ...");
    return g_string_free(callers, FALSE);
}

char *watch_row_text(const struct watch *watch, const struct watch_row *row, bool shorten)
{
    const struct stack *stack = row->stack;
    g_autofree char *callers = describe_callers(stack, shorten);
    g_autoptr(GString) last = g_string_new(callers);
    const char *call = "";
    struct words bytes = {""};

    if (stack) {
        call = stack->call ? stack->call : stack->operation;
        bytes = stack->call ? words_bytes(whole_rate(watch, row->released_bytes))
                            : words_stack_sizes(stack);
        if (stack->call)
            g_string_printf(last, "%s < %s", words_escaped(stack->operation), callers);
        if (report_shown_label(watch->now, stack->allocator))
            g_string_prepend(last, intern_printf("[%s] ", words_escaped(stack->allocator)));
    }
    return g_strdup_printf(
        ROW_FORMAT, words_rate(per_second(row->waits.count, span_ns(watch))).text,
        threads_lost(watch, row->waits.wait_ns).text, words_escaped(call), bytes.text, last->str);
}

const char *watch_idle_text(const struct watch *watch)
{
    if (watch->role == ROLE_KERNEL)
        return watch->now->kernel.measured
                   ? "No system calls in this time."
                   : "No system call was seen, but there may have been some.";
    if (watch->role == ROLE_HOLDER)
        return "No holder was recorded in this time.";
    if (watch->now->allocator.coverage != COVERAGE_FULL)
        return "No wait was seen in this time, but there may have been some.";
    return watch->now->totals.unfinished_count ? "No wait ended in this time."
                                               : "No waits in this time.";
}
