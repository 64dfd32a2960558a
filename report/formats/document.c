/* What a report shows to people, in text and in HTML. */
#include "report/formats/formats.h"

#include <math.h>

#include "report/analysis/analysis.h"

enum {
    LOCKS_NAMED = 3,
    TIMELINE_ROWS = 16,
    BAR_COLUMNS = 20,
};

/* clang-format off */
static const struct table empty_tables[TABLES] = {
    [TABLE_ALLOCATORS] = {"allocators", {"Allocators", "Waits by allocator"}, {"allocator", "Allocator"},
        .columns = {{{"coverage"}, -8}, {{"version"}, -1}, {{NULL, "Waits seen"}, 0}}},
    [TABLE_SIZES] = {"size-classes", {"Waits by block size", "Waits by block size"},
        {"size", "Block size"}, .columns = {{{NULL, "Average"}, 0}}},
    [TABLE_LOCKS] = {"locks", {"Waits by lock", "Waits by lock"}, {"lock", "Lock"},
        .columns = {{{"max"}, 9}, {{"threads", "Threads"}, 8}}, .may_be_cut = true},
    [TABLE_THREADS] = {"threads", {"Waits by thread name", "Waits by thread name"}, {"name", "Name"},
        .columns = {{{"threads", "Threads"}, 8}}, .may_be_cut = true},
    [TABLE_TIMELINE] = {.title = {"Waits over time"}, .name_column = {"from"},
        .columns = {{{"threads"}, 8}, {{"waiting"}, 1}}},
    [TABLE_CALLS] = {.name_column = {"call", "Call"},
        .columns = {{{"given back", "Given back"}, 10}}, .kind = STACK_KERNEL},
};
/* clang-format on */

const char *const cost_names[COSTS] = {"lock waits", "kernel", "own work"};

static const char *cell(struct words words)
{
    return intern_string(words.text);
}

static void add_row(struct table *table, struct row row)
{
    g_array_append_val(table->rows, row);
}

static void add_allocators(struct table *table, const struct report *report)
{
    static const char *const seen[] = {
        [COVERAGE_NONE] = "none", [COVERAGE_PARTIAL] = "some", [COVERAGE_FULL] = "all"};

    array_for_each(const struct allocator, each, report->allocators)
        if (report_shown_label(report, each->label))
            add_row(table,
                    (struct row){
                        .name = each->label,
                        .waits = {each->count, each->wait_ns},
                        .cells = {coverage_name(each->coverage), words_version(each),
                                  seen[each->coverage]},
                        .styles = {each->coverage == COVERAGE_FULL ? STYLE_PLAIN : STYLE_WARNING},
                        .detail = each->version ? intern_printf(", version %s", words_version(each))
                                                : NULL,
                    });
}

static void add_timeline(struct table *table, const struct report *report)
{
    guint count = report->timeline->len, step = (count + TIMELINE_ROWS - 1) / TIMELINE_ROWS;
    uint64_t start_ns = 0;
    double most = 0;

    for (guint first = 0; first < count; first += step)
        most = fmax(most, timeline_threads_waiting(report, first, step));
    for (guint first = 0; most > 0 && first < count; first += step) {
        double threads = timeline_threads_waiting(report, first, step);
        g_autofree char *bar = g_strnfill((gsize)lround(BAR_COLUMNS * threads / most), '#');
        struct row row = {.name = first ? cell(words_duration(start_ns)) : "the start",
                          .cells = {cell(words_threads(threads)), intern_or_empty(bar)}};
        for (guint i = first; i < MIN(first + step, count); i++) {
            waits_add(&row.waits, g_array_index(report->timeline, struct waits, i));
            saturated_add(&start_ns, report->interval_ns);
        }
        add_row(table, row);
    }
}

static void add_tables(struct table tables[TABLES], const struct report *report)
{
    g_autoptr(GArray) pools = report_thread_pools(report);

    for (enum table_id id = 0; id < TABLES; id++) {
        tables[id] = empty_tables[id];
        tables[id].rows = array_new(struct row);
    }
    add_allocators(&tables[TABLE_ALLOCATORS], report);
    array_for_each(const struct size_range, range, report->size_classes)
        add_row(
            &tables[TABLE_SIZES],
            (struct row){.name = cell(words_size_range(range)),
                         .waits = {range->count, range->wait_ns},
                         .cells = {cell(words_duration(range->wait_ns / MAX(range->count, 1)))}});
    array_for_each(const struct lock, lock, report->locks)
        add_row(
            &tables[TABLE_LOCKS],
            (struct row){.name = lock->name,
                         .waits = {lock->count, lock->wait_ns},
                         .cells = {cell(words_duration(lock->max_wait_ns)),
                                   cell(words_count(lock->threads))},
                         .allocator = report_shown_label(report, lock->allocator),
                         .program = report_shown_program(report, lock->program),
                         .warning = lock->unfinished_count
                                        ? intern_printf("%s unfinished",
                                                        words_count(lock->unfinished_count).text)
                                        : NULL});
    array_for_each(const struct thread_group, pool, pools)
        add_row(&tables[TABLE_THREADS],
                (struct row){.name = pool->name,
                             .program = report_shown_program(report, pool->program),
                             .waits = {pool->count, pool->wait_ns},
                             .cells = {cell(words_count(pool->threads))}});
    add_timeline(&tables[TABLE_TIMELINE], report);
    array_for_each(const struct kernel_calls, calls, report->kernel.calls)
        add_row(&tables[TABLE_CALLS],
                (struct row){.name = calls->call,
                             .waits = {calls->count, calls->time_ns},
                             .cells = {cell(words_bytes(calls->returned_bytes))}});
}

struct table document_call_sites(const struct report *report, enum stack_kind kind)
{
    g_autoptr(GArray) sites = report_call_sites(report, kind);
    struct table table = {.name_column = {NULL, "Call site"},
                          .columns = {{{NULL, "Stacks"}, 0}},
                          .kind = kind,
                          .rows = array_new(struct row)};

    array_for_each(const struct call_site, site, sites)
        add_row(&table, (struct row){.frame = site->frame,
                                     .stack = site->first,
                                     .program = report_shown_program(report, site->program),
                                     .waits = site->waits,
                                     .cells = {cell(words_count(site->stacks))}});
    return table;
}

static void add_figure(GArray *figures, const char *name, struct words value)
{
    g_array_append_vals(figures, &(struct figure){name, value}, 1);
}

static GArray *wait_figures(const struct report *report)
{
    GArray *figures = array_new(struct figure);

    /* A row of zeros would read as a measurement, though nothing may have been seen. */
    if (!report->totals.count)
        return figures;
    add_figure(figures, "Avg. threads waiting", words_threads(report_threads_lost(report)));
    if (report_busy_cpus(report) > 0)
        add_figure(figures, "Avg. threads running", words_threads(report_busy_cpus(report)));
    add_figure(figures, "Waits", words_count(report->totals.count));
    add_figure(figures, "Total waiting", words_duration(report->totals.wait_ns));
    /* A JSON report need not have a histogram. */
    if (report_percentile_ns(report, 1)) {
        add_figure(figures, "Median wait", words_duration(report_percentile_ns(report, 0.5)));
        add_figure(figures, "99th percentile", words_duration(report_percentile_ns(report, 0.99)));
    }
    add_figure(figures, "Longest wait", words_duration(report->totals.max_wait_ns));
    if (report->release_stack)
        add_figure(figures, "Frees deferred", words_count(report->deferred_frees));
    return figures;
}

static GArray *kernel_figures(const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;
    GArray *figures = array_new(struct figure);

    if (!kernel->count)
        return figures;
    add_figure(figures, "Cost, with page faults", words_duration(report_kernel_cost_ns(report)));
    add_figure(figures, "Calls", words_count(kernel->count));
    add_figure(figures, "Time in calls", words_duration(kernel->time_ns));
    add_figure(figures, "Memory given back", words_bytes(kernel->returned_bytes));
    add_figure(figures, "Peak memory", words_bytes(kernel->peak_resident_bytes));
    add_figure(figures, "Page faults", words_count(kernel->minor_faults));
    add_figure(figures, "CPU time in the kernel", words_duration(kernel->system_ns));
    return figures;
}

static const char *text_of_absent_calls(const struct kernel_totals *kernel)
{
    if (kernel->measured)
        return kernel->count ? NULL : "The allocator made none.";
    return kernel->count ? "Only some of the allocators' system calls were measured."
                         : "The allocator's system calls were not measured.";
}

static const char *text_of_handoff(const struct report *report)
{
    const struct totals *totals = &report->totals;
    if (!report->stacks[STACK_HOLDER]->len)
        return NULL;

    const char *wakes = intern_printf(" The holders spent %s on %s of waiting threads.",
                                      words_duration(totals->wake_ns).text,
                                      words_count_of(totals->wake_count, "wake-up").text);
    const char *ready = intern_printf(" For %s of that, a thread had been woken but got no CPU.",
                                      words_duration(totals->ready_ns).text);
    return intern_printf(
        "No holder caused the other %s of the waiting (%s). That is mostly hand-off: the lock was "
        "already free, but the thread that would take it next was not running yet.%s%s",
        words_duration(totals->handoff_ns).text,
        words_percent(totals->handoff_ns, totals->wait_ns).text, totals->ready_ns ? ready : "",
        totals->wake_count ? wakes : "");
}

const char *document_fallback_advice(const struct report *report)
{
    return report_severity(report) < SEVERITY_MODERATE || report_stuck_lock(report) ||
                   report->findings->len
               ? NULL
               : "other settings and allocators, as no known cause fits";
}

struct document document_of(const struct report *report)
{
    struct document document = {
        .report = report,
        .title = report_title(report),
        .headline = report_headline(report),
        .verdict = report_verdict(report),
        .costs = {report_headline(report), report_kernel_share(report), report_own_share(report)},
        .kernel_absent = text_of_absent_calls(&report->kernel),
        .handoff = text_of_handoff(report),
        .caveats = report_caveats(report),
        .wait_figures = wait_figures(report),
        .kernel_figures = kernel_figures(report),
        .leading = report_leading_kind(report),
    };
    if (report->release_stack)
        document.release_stack = intern_printf("The release stack was on, and deferred %s.",
                                               words_count_of(report->deferred_frees, "free").text);
    add_tables(document.tables, report);
    return document;
}

void document_clear(struct document *document)
{
    g_ptr_array_unref(document->caveats);
    g_array_unref(document->wait_figures);
    g_array_unref(document->kernel_figures);
    for (enum table_id id = 0; id < TABLES; id++)
        g_array_unref(document->tables[id].rows);
}

const char *document_stack_figures(const struct report *report, const struct stack *stack,
                                   const char *pattern)
{
    struct waits whole = report_events(report, stack->kind);
    g_autoptr(GString) text = g_string_new(pattern);

    g_string_replace(text, "{count}",
                     words_count_of(stack->count, stack_lists[stack->kind].event).text, 0);
    g_string_replace(text, "{count%}", words_percent(stack->count, whole.count).text, 0);
    g_string_replace(text, "{time}", words_duration(stack->wait_ns).text, 0);
    g_string_replace(text, "{time%}", words_percent(stack->wait_ns, whole.wait_ns).text, 0);
    g_string_replace(text, "{max}",
                     stack->kind == STACK_CPU && !stack->max_wait_ns
                         ? ""
                         : intern_printf("%s max", words_duration(stack->max_wait_ns).text),
                     0);
    return intern_string(g_strchomp(text->str));
}

const char *document_holder_locks(const struct stack *holder)
{
    const struct held_lock *locks = (const struct held_lock *)holder->locks->data;
    guint count = holder->locks->len;
    uint64_t known_holds = 0;

    if (!count)
        return NULL;
    g_autoptr(GString) text = g_string_new(count == 1 ? "Lock held:" : "Locks held:");
    for (guint i = 0; i < count; i++)
        saturated_add(&known_holds, locks[i].count);
    for (guint i = 0; i < MIN(count, LOCKS_NAMED); i++) {
        g_string_append_printf(text, "%s %s", i ? "," : "", words_escaped(locks[i].name));
        if (count > 1 || known_holds < holder->count)
            g_string_append_printf(text, " (%s)",
                                   words_percent(locks[i].wait_ns, holder->wait_ns).text);
    }
    if (known_holds < holder->count)
        g_string_append(text, " and others");
    else if (count > LOCKS_NAMED)
        g_string_append_printf(text, " and %s more", words_count(count - LOCKS_NAMED).text);
    return intern_printf("%s.", text->str);
}

const char *document_holder_in_kernel(const struct stack *holder)
{
    if (!holder->kernel_ns)
        return NULL;
    return intern_printf("For %s of that waiting (%s), it was in system calls with the lock held.",
                         words_duration(holder->kernel_ns).text,
                         words_percent(holder->kernel_ns, holder->wait_ns).text);
}

/* A few long waits may be most of the waiting, and yet be far down the list by count. */
guint document_hidden_worst(const struct report *report, enum stack_kind kind, guint shown)
{
    const struct stack *const *stacks = (const void *)report->stacks[kind]->pdata;
    guint count = report->stacks[kind]->len, worst = 0, ahead = 0;

    for (guint i = 0; i < count; i++)
        worst = stacks[i]->wait_ns > stacks[worst]->wait_ns ? i : worst;
    for (guint i = 0; i < count; i++)
        ahead += stacks[i]->count > stacks[worst]->count;
    return count && ahead >= shown ? worst + 1 : 0;
}

const char *document_finding_source(const struct report *report, const struct finding *finding)
{
    guint count = 0;

    array_for_each(const struct process, process, report->processes)
        count += process_name(process) == finding->program;
    if (report_count_processes(report).processes < 2 || !finding->program)
        return "";
    return count < 2 ? intern_printf(" in %s", finding->program)
                     : intern_printf(" in %s (the figures are of one of its %s processes)",
                                     finding->program, words_count(count).text);
}

const char *document_process_size(const struct process *process)
{
    return intern_printf("%s, %s", words_count_of(process->threads, "thread").text,
                         words_duration(process->duration_ns).text);
}

const char *document_process_place(const struct process *process)
{
    return intern_printf("pid %u%s%s", process->pid, process->host ? " on " : "",
                         intern_or_empty(process->host));
}

const char *document_process_cost(const struct part *process)
{
    const struct process_totals *own = &process->first->totals;
    uint64_t cost_ns = process->totals.cpu_cost_ns;
    const char *waits = own->unseen_allocators       ? "waits not seen"
                        : own->unmeasured_allocators ? "no wait seen"
                                                     : "no waits";

    if (!own->known)
        return NULL;
    if (own->count || part_waiting_ns(process))
        waits = intern_printf("%s, %s of waiting", words_count_of(own->count, "wait").text,
                              words_duration(part_waiting_ns(process)).text);
    if (cost_ns <= NEGLIGIBLE_CPU_NS)
        return intern_printf("%s, %s", waits,
                             own->unmeasured_allocators ? "not every cost measured"
                                                        : "little CPU time in the allocator");
    return intern_printf(
        "%s, allocator %s%s of %s CPU time", waits, own->unmeasured_allocators ? "at least " : "",
        words_percent(cost_ns, cpu_base_ns(cost_ns, process->cpu_ns, process->duration_ns)).text,
        words_duration(process->cpu_ns).text);
}
