/* heapjam diff: what changed between two runs. */
#include "report/commands/commands.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "report/analysis/analysis.h"
#include "report/launch/launch.h"
#include "report/load/load.h"

#define ROW_FORMAT "%-16s %14s %14s %10s"

enum {
    SCREEN_FRAMES = 8,
};

/* "+35%", "-99.7%" or "12.5x". */
static struct words change_words(double before, double after)
{
    struct words words = {""};
    if (before == after)
        return (struct words){"same"};
    if (before <= 0)
        return (struct words){"new"};
    double percent = 100 * (after - before) / before;
    if (percent >= 100)
        g_snprintf(words.text, sizeof words.text, "%sx", words_rate(after / before).text);
    else if (after > 0 && percent < -99)
        g_snprintf(words.text, sizeof words.text, "%.1f%%", fmax(percent, -99.9));
    else
        g_snprintf(words.text, sizeof words.text, "%+.0f%%", percent);
    return words;
}

/* A run's zeros mean nothing if it could not see what they count. */
struct columns {
    FILE *out;
    bool before_seen, after_seen;
    const char *unseen; /* stands in their place */
};

static void write_row(const struct columns *columns, const char *name, const char *before,
                      const char *after, const char *change)
{
    g_autofree char *row =
        g_strdup_printf(ROW_FORMAT, name, columns->before_seen ? before : columns->unseen,
                        columns->after_seen ? after : columns->unseen,
                        !*change || (columns->before_seen && columns->after_seen) ? change : "?");
    fprintf(columns->out, "%s\n", g_strchomp(row));
}

static void write_amounts(const struct columns *columns, const char *name,
                          struct words (*show)(uint64_t), uint64_t before, uint64_t after)
{
    write_row(columns, name, show(before).text, show(after).text,
              change_words((double)before, (double)after).text);
}

static void write_rates(const struct columns *columns, const char *name, double before,
                        double after)
{
    write_row(columns, name, words_rate(before).text, words_rate(after).text,
              change_words(before, after).text);
}

static void write_wait_totals(FILE *out, const struct diff *diff)
{
    uint64_t before_ns = diff->before.duration_ns;
    uint64_t after_ns = diff->after.duration_ns;
    const struct totals *before = &diff->before.report->totals;
    const struct totals *after = &diff->after.report->totals;
    struct columns always = {out, true, true, NULL};
    struct columns columns = {out, diff->before.report->allocator.coverage != COVERAGE_NONE,
                              diff->after.report->allocator.coverage != COVERAGE_NONE, "unseen"};

    write_row(&always, "", "before", "after", "change");
    write_amounts(&always, "Run length", words_duration, before_ns, after_ns);
    write_amounts(&columns, "Waits", words_count, before->count, after->count);
    if (before->unattributed_count || after->unattributed_count)
        write_amounts(&columns, "  with no stack", words_count, before->unattributed_count,
                      after->unattributed_count);
    write_amounts(&columns, "Time waited", words_duration, before->wait_ns, after->wait_ns);
    write_amounts(&columns, "Longest wait", words_duration, before->max_wait_ns,
                  after->max_wait_ns);
    if (!before_ns || !after_ns)
        return;
    write_rates(&columns, "Waits a second", per_second(before->count, before_ns),
                per_second(after->count, after_ns));
    write_rates(&columns, "Threads waiting", report_threads_lost(diff->before.report),
                report_threads_lost(diff->after.report));
    write_row(&always, "Verdict on waits", severity_word(report_lock_severity(diff->before.report)),
              severity_word(report_lock_severity(diff->after.report)), "");
}

/* The kernel's cost divided by the wall time, as "threads waiting" is for waits. */
static double threads_in_kernel(const struct diff_side *side)
{
    return per_second(report_kernel_cost_ns(side->report), side->duration_ns) / 1e9;
}

static void write_kernel_totals(FILE *out, const struct diff *diff)
{
    const struct kernel_totals *before = &diff->before.report->kernel;
    const struct kernel_totals *after = &diff->after.report->kernel;
    struct columns columns = {out, before->measured, after->measured, "not measured"};

    fputc('\n', out);
    write_amounts(&columns, "System calls", words_count, before->count, after->count);
    if (!before->measured && !after->measured)
        return;
    write_amounts(&columns, "Time in calls", words_duration, before->time_ns, after->time_ns);
    write_amounts(&columns, "Given back", words_bytes, before->returned_bytes,
                  after->returned_bytes);
    write_amounts(&columns, "Page faults", words_count, before->minor_faults, after->minor_faults);
    write_amounts(&columns, "System time", words_duration, before->system_ns, after->system_ns);
    write_amounts(&columns, "Peak resident", words_bytes, before->peak_resident_bytes,
                  after->peak_resident_bytes);
    write_amounts(&columns, "Cost in kernel", words_duration,
                  report_kernel_cost_ns(diff->before.report),
                  report_kernel_cost_ns(diff->after.report));
    if (!diff->before.duration_ns || !diff->after.duration_ns)
        return;
    write_rates(&columns, "  in threads", threads_in_kernel(&diff->before),
                threads_in_kernel(&diff->after));
    write_row(&columns, "Verdict on calls",
              severity_word(report_kernel_severity(diff->before.report)),
              severity_word(report_kernel_severity(diff->after.report)), "");
}

static void write_cpu_totals(FILE *out, const struct diff *diff)
{
    const struct report *before = diff->before.report, *after = diff->after.report;
    struct cpu_cost was = report_cpu_cost(before), is = report_cpu_cost(after);
    struct columns always = {out, true, true, NULL};
    struct columns columns = {out, cpu_has_figures(&before->cpu), cpu_has_figures(&after->cpu),
                              "not measured"};

    fputc('\n', out);
    write_amounts(&columns, "Own work", words_duration, was.own_ns, is.own_ns);
    write_row(&columns, "  give or take", words_duration(was.error_ns).text,
              words_duration(is.error_ns).text, "");
    write_row(&columns, "Share of CPU", words_percent(was.all_ns, was.base_ns).text,
              words_percent(is.all_ns, is.base_ns).text, "");
    write_row(&always, "Verdict", severity_word(report_severity(before)),
              severity_word(report_severity(after)), "");
    if ((columns.before_seen && !before->cpu.measured) ||
        (columns.after_seen && !after->cpu.measured))
        fputs("\nOnly some of the allocators' own work was measured.\n", out);
}

static const char *text_of_unmeasured_runs(const struct report *before, const struct report *after)
{
    const char *when = before->kernel.measured  ? "after"
                       : after->kernel.measured ? "before"
                                                : "before or after";
    const char *seen = intern_printf(" What was seen of it after is %s.",
                                     severity_word(report_kernel_severity(after)));

    if (!before->kernel.measured && !after->kernel.measured && !report_kernel_matters(after))
        return NULL;
    return intern_printf("The allocator's system calls were not measured %s, so its cost in the "
                         "kernel can't be compared.%s",
                         when, report_kernel_matters(after) ? seen : "");
}

/* Fewer waits are no gain if the time went into the kernel instead. NULL if nothing
 * needs saying. */
static const char *text_of_kernel_warning(const struct diff *diff)
{
    const struct report *before = diff->before.report, *after = diff->after.report;
    uint64_t before_ns = report_kernel_cost_ns(before), after_ns = report_kernel_cost_ns(after);

    if (!diff->changes[STACK_KERNEL])
        return text_of_unmeasured_runs(before, after);
    if (!report_kernel_matters(after))
        return NULL;

    bool fell = after->allocator.coverage == COVERAGE_FULL &&
                after->totals.wait_ns < before->totals.wait_ns;
    const char *but = fell ? "Waiting fell, but the" : "The";
    const char *figures = intern_printf(
        "from %s to %s (%s to %s threads)", words_duration(before_ns).text,
        words_duration(after_ns).text, words_threads(threads_in_kernel(&diff->before)).text,
        words_threads(threads_in_kernel(&diff->after)).text);
    if (diff_kernel_change(diff) == CHANGE_GREW)
        return intern_printf("%s allocator's cost in the kernel rose%s, %s.", but,
                             after_ns > before_ns ? "" : " for the length of the run", figures);
    /* A job that the kernel slows down takes longer, and so hides that in its rate. */
    if (after_ns > before_ns && differs_significantly((double)before_ns, (double)after_ns))
        return intern_printf("%s allocator's cost in the kernel rose if both runs did the same "
                             "work, %s.",
                             but, figures);
    return intern_printf("%s allocator's cost in the kernel is %s%s.", but,
                         report_kernel_matters(before) ? "still " : "now ",
                         severity_word(report_kernel_severity(after)));
}

static void write_kernel_warning(FILE *out, const struct diff *diff,
                                 const struct text_options *options)
{
    const char *text = text_of_kernel_warning(diff);
    struct page page = page_new(options);

    page_paragraph(&page, STYLE_WARNING, text, G_MAXUINT);
    if (text)
        page_end_line(&page);
    page_finish(&page, out);
}

static void write_side(FILE *out, const char *name, const struct diff_side *side)
{
    fprintf(out, "%-7s %s: %s\n", name, words_escaped(side->file),
            words_escaped(report_title(side->report)));
    const GArray *findings = side->report->findings;
    for (unsigned i = 0; i < findings->len; i++)
        fprintf(
            out, "%s%s%s", i ? ", " : "        Findings: ",
            words_escaped(intern_printf(
                "%s%s", g_array_index(findings, struct finding, i).id,
                text_of_program(side->report, g_array_index(findings, struct finding, i).program))),
            i + 1 == findings->len ? "\n" : "");
    g_autoptr(GPtrArray) caveats = report_caveats(side->report);
    ptr_array_for_each(const char, caveat, caveats)
        fprintf(out, "        %s\n", words_escaped(caveat));
}

static void write_advice(FILE *out, const struct diff *diff)
{
    if (diff->before.report->allocator.coverage != COVERAGE_FULL ||
        diff->after.report->allocator.coverage != COVERAGE_FULL)
        fputs("\nNot every wait could be seen, so what looks like a change may only be in what was "
              "seen.\n",
              out);
    if (diff->by_rate &&
        differs_significantly((double)diff->before.duration_ns, (double)diff->after.duration_ns))
        fputs(
            "\nThe runs differ in length, so stacks are compared by their rates. If both did the\n"
            "same amount of work, use --totals.\n",
            out);
}

static void write_change(FILE *out, const struct diff *diff, const struct change *change,
                         const struct text_options *options)
{
    const struct stack_list *list = &stack_lists[change->stack->kind];
    const struct change_side *before = &change->before, *after = &change->after;
    double unit = diff->sort == SORT_WAIT ? 1e9 : 1;
    const char *program = diff_program_of(diff, change->stack);

    fprintf(out, "\n  %s%s%s   ", words_escaped(words_operation(change->stack)),
            program ? " in " : "", program ? words_escaped(program) : "");
    if (change->kind == CHANGE_GREW || change->kind == CHANGE_SHRANK)
        fprintf(out, "%s   ", change_words(before->figure, after->figure).text);
    if (diff->by_rate)
        fprintf(out, "%s -> %s %s; in all ", words_rate(before->figure / unit).text,
                words_rate(after->figure / unit).text,
                diff->sort == SORT_WAIT ? list->diff.threads : "a second");
    fprintf(out, "%s -> %s %ss, %s -> %s", words_count(before->waits.count).text,
            words_count(after->waits.count).text, list->event,
            words_duration(before->waits.wait_ns).text, words_duration(after->waits.wait_ns).text);
    if (before->returned_bytes || after->returned_bytes)
        fprintf(out, ", %s -> %s given back", words_bytes(before->returned_bytes).text,
                words_bytes(after->returned_bytes).text);
    fputc('\n', out);
    text_write_frames(out, change->stack, options->columns ? SCREEN_FRAMES : 0, options);
}

static unsigned count_kind(const GArray *changes, enum change_kind kind)
{
    unsigned count = 0;
    array_for_each(const struct change, change, changes)
        count += change->kind == kind;
    return count;
}

static void write_changes(FILE *out, const struct diff *diff, const GArray *changes,
                          const char *noun, const struct text_options *options)
{
    for (enum change_kind kind = 0; kind < CHANGE_NONE; kind++) {
        unsigned count = count_kind(changes, kind);
        if (!count)
            continue;
        const char *colour = kind < CHANGE_SHRANK ? "\033[1;31m" : "\033[1;32m";
        fprintf(out, "\n%s%s %s%s", options->colour ? colour : "", words_count_of(count, noun).text,
                change_names[kind], options->colour ? "\033[0m" : "");
        if (count > options->top)
            fprintf(out, " (showing %u)", options->top);
        fputc('\n', out);
        for (unsigned i = 0, shown = 0; i < changes->len && shown < options->top; i++) {
            const struct change *change = &g_array_index(changes, struct change, i);
            if (change->kind == kind) {
                write_change(out, diff, change, options);
                shown++;
            }
        }
    }
    unsigned same = count_kind(changes, CHANGE_NONE);
    if (same)
        fprintf(out, "\n%s changed by less than %d%%%s.\n", words_count_of(same, noun).text,
                CHANGE_PERCENT,
                noun == stack_lists[STACK_CPU].diff.noun ? ", or by no more than chance" : "");
}

/* `top` is the number of stacks to show of each kind of change. */
static void diff_write_text(FILE *out, const struct diff *diff, unsigned top)
{
    struct text_options options = text_options_for(out, top);

    write_side(out, "Before:", &diff->before);
    write_side(out, "After:", &diff->after);
    fputc('\n', out);
    write_kernel_warning(out, diff, &options);
    write_wait_totals(out, diff);
    write_kernel_totals(out, diff);
    write_cpu_totals(out, diff);
    write_advice(out, diff);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (diff->changes[kind])
            write_changes(out, diff, diff->changes[kind], stack_lists[kind].diff.noun, &options);
}

/* The JSON of `heapjam diff`, which docs/json-report.md describes. */

enum {
    JSON_DIFF_VERSION = 1
};

static json_t *waits_json(const struct diff_side *side, struct waits waits)
{
    return json_pack("{sI sI sf sf}", "count", (json_int_t)waits.count, "wait_ns",
                     (json_int_t)waits.wait_ns, "count_per_second",
                     per_second(waits.count, side->duration_ns), "threads_lost",
                     per_second(waits.wait_ns, side->duration_ns) / 1e9);
}

static json_t *calls_json(const struct diff_side *side, struct waits calls, uint64_t returned_bytes)
{
    return json_pack("{sI sI sI sf}", "count", (json_int_t)calls.count, "time_ns",
                     (json_int_t)calls.wait_ns, "released_bytes", (json_int_t)returned_bytes,
                     "count_per_second", per_second(calls.count, side->duration_ns));
}

/* What was not measured has no figures, which could be read as zeros. */
static json_t *kernel_json(const struct diff_side *side)
{
    const struct report *report = side->report;
    const struct kernel_totals *kernel = &report->kernel;
    json_t *json = json_pack("{sb}", "measured", kernel->measured);

    if (!kernel->measured)
        return json;
    json_object_update_new(
        json, calls_json(side, report_events(report, STACK_KERNEL), kernel->returned_bytes));
    json_object_update_new(json, json_pack("{sI sI sI sI}", "minor_faults",
                                           (json_int_t)kernel->minor_faults, "system_ns",
                                           (json_int_t)kernel->system_ns, "peak_resident_bytes",
                                           (json_int_t)kernel->peak_resident_bytes, "cost_ns",
                                           (json_int_t)report_kernel_cost_ns(report)));
    return json;
}

static json_t *cpu_json(const struct report *report)
{
    json_t *json = json_pack("{sb}", "measured", report->cpu.measured);

    if (cpu_has_figures(&report->cpu)) {
        json_object_update_new(json,
                               json_pack("{sI sI}", "samples", (json_int_t)report->cpu.samples,
                                         "time_ns", (json_int_t)report->cpu.time_ns));
        json_object_update_new(json, json_of_cpu_shares(report));
    }
    return json;
}

static json_t *side_json(const struct diff_side *side)
{
    const struct report *report = side->report;
    const struct totals *totals = &report->totals;
    json_t *findings = json_array();
    array_for_each(const struct finding, finding, report->findings)
        json_array_append_new(findings, json_string(finding->id));
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    json_t *json = json_pack("{ss? sI ss ss}", "file", side->file, "duration_ns",
                             (json_int_t)side->duration_ns, "allocator", report->allocator.name,
                             "coverage", coverage_name(report->allocator.coverage));
    json_object_update_new(json, waits_json(side, (struct waits){totals->count, totals->wait_ns}));
    /* As in a report, a run's threads lost include its unfinished waits. */
    json_object_update_new(
        json, json_pack("{sf sI sI so so}", "threads_lost", report_threads_lost(report),
                        "unattributed_count", (json_int_t)totals->unattributed_count,
                        "unfinished_count", (json_int_t)totals->unfinished_count, "findings",
                        findings, "caveats", json_of_strings(caveats)));
    json_object_update_new(
        json, json_pack("{ss ss ss so so}", "severity", severity_name(report_severity(report)),
                        "lock_severity", severity_name(report_lock_severity(report)),
                        "kernel_severity", severity_name(report_kernel_severity(report)), "kernel",
                        kernel_json(side), "cpu", cpu_json(report)));
    return json;
}

static json_t *figures_json(const struct diff_side *side, const struct stack *stack,
                            const struct change_side *sum)
{
    return stack->call ? calls_json(side, sum->waits, sum->returned_bytes)
                       : waits_json(side, sum->waits);
}

/* Stacks share most of their frames, so `known` keeps the JSON of each. */
static json_t *frames_json(GHashTable *known, const GPtrArray *frames)
{
    json_t *list = json_array();
    ptr_array_for_each(struct frame, frame, frames) {
        if (!g_hash_table_contains(known, frame))
            g_hash_table_insert(known, frame, json_of_frame(frame));
        json_array_append(list, g_hash_table_lookup(known, frame));
    }
    return list;
}

static json_t *changes_json(const struct diff *diff, const GArray *changes)
{
    g_autoptr(GHashTable) known =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    json_t *list = json_array();

    array_for_each(const struct change, change, changes) {
        const struct stack *stack = change->stack;
        json_array_append_new(
            list,
            json_pack("{ss so so ss* ss* ss sb so}", "change", change_names[change->kind], "before",
                      figures_json(&diff->before, stack, &change->before), "after",
                      figures_json(&diff->after, stack, &change->after), "call", stack->call,
                      "program", diff_program_of(diff, stack), "operation", stack->operation,
                      "truncated", stack->truncated, "frames", frames_json(known, stack->frames)));
    }
    return list;
}

static void diff_write_json(FILE *out, const struct diff *diff)
{
    json_auto_t *json =
        json_pack("{ss si ss sb so so ss?}", "format", "heapjam-diff", "version", JSON_DIFF_VERSION,
                  "sort", sort_names[diff->sort], "per_second", diff->by_rate, "before",
                  side_json(&diff->before), "after", side_json(&diff->after), "kernel_change",
                  diff->changes[STACK_KERNEL] ? change_names[diff_kernel_change(diff)] : NULL);

    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        json_object_set_new(json, stack_lists[kind].member,
                            diff->changes[kind] ? changes_json(diff, diff->changes[kind])
                                                : json_null());
    json_write(out, json);
}

static struct {
    int format, sort;
    unsigned top;
    bool totals;
    double fail_above, fail_on_rise;
    GPtrArray *ignored;
} settings = {.top = 5, .fail_above = -1, .fail_on_rise = -1};

static bool load_side(struct diff_side *side, struct input_reader *reader, const char *path,
                      GError **error)
{
    side->file = intern_string(path);
    side->report = input_reader_load(reader, path, error);
    return side->report;
}

static void compare_and_write(struct diff *diff)
{
    reports_separate(&diff->before.report, &diff->after.report);
    diff->before.duration_ns = report_duration_ns(diff->before.report);
    diff->after.duration_ns = report_duration_ns(diff->after.report);
    diff->by_rate = !settings.totals && diff->before.duration_ns && diff->after.duration_ns;
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        diff->changes[kind] = diff_find_changes(diff, kind);
    if (settings.format == AS_JSON)
        diff_write_json(stdout, diff);
    else
        diff_write_text(stdout, diff, settings.top);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        g_clear_pointer(&diff->changes[kind], g_array_unref);
}

static int check_growth(const struct diff *diff)
{
    const struct report *before = diff->before.report, *after = diff->after.report;

    fflush(stdout); /* The reason is to come last. */
    int of_waits = settings.fail_above < 0
                       ? 0
                       : gate_on_growth(before, after, settings.fail_above, settings.ignored);
    if (settings.fail_on_rise < 0)
        return of_waits;
    return gate_status_of_both(
        of_waits, gate_on_rise(before, after, settings.fail_on_rise, settings.ignored));
}

static int run(const struct command *self G_GNUC_UNUSED, char **paths)
{
    struct diff diff = {.sort = (enum sort_key)settings.sort};
    GError *error = NULL;
    struct input_reader *reader = input_reader_new(symbol_places());
    if (load_side(&diff.before, reader, paths[0], &error) &&
        load_side(&diff.after, reader, paths[1], &error))
        compare_and_write(&diff);
    input_reader_free(reader);
    int status = error ? print_failure(error) : 0;
    if (settings.fail_above >= 0 || settings.fail_on_rise >= 0)
        status = status ? STATUS_OWN_FAILURE : check_growth(&diff);
    g_clear_pointer(&diff.before.report, report_free);
    g_clear_pointer(&diff.after.report, report_free);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what grew, shrank, appeared and went between two runs",
    .operands = "BEFORE AFTER",
    .description =
        "Compares two captures or JSON reports. Stacks are matched by function name, so\n"
        "the program may have been rebuilt in between. Each run's figures are divided by\n"
        "its length, and a difference of less than 10% counts as none. The allocator's\n"
        "system calls and its CPU time are compared too, apart from the waits.\n",
    .examples = "  heapjam diff before.json after.json\n"
                "  heapjam diff --sort wait --totals before.json after.json\n"
                "  heapjam diff --fail-on-rise 5 stored.json.gz new.json.gz\n"
                "  heapjam diff --format json old.capture new.capture | jq .after.threads_lost\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text (default) or json", .choice = &settings.format,
             .choices = text_or_json},
            {"sort", 's', "KEY", "what to compare: count (default) or wait time (wait)",
             .choice = &settings.sort, .choices = sort_names},
            {"top", 'n', "N", "stacks to show in text, for each kind of change (default: 5)",
             .number = &settings.top, .min = 1, .max = INT_MAX},
            {"totals", 0, NULL, "compare totals, not rates: for two runs that did the same work",
             .flag = &settings.totals},
            {"fail-on-rise", 0, "POINTS",
             "exit with 124 if the allocator's whole cost rose by this many percentage points, and "
             "with 125 if AFTER could not be seen",
             .real = &settings.fail_on_rise},
            {"fail-above", 0, "THREADS",
             "the same for lock waits alone: if the threads waiting on average rose by more than "
             "this",
             .real = &settings.fail_above},
            {"ignore", 0, "NAME", IGNORE_HELP, .list = &settings.ignored},
            DEBUG_DIR_OPTION,
            SYSROOT_OPTION,
            {0},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
