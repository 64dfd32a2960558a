#include "report/commands/diff_text.h"

#include <math.h>

#include "report/analysis/caveats.h"
#include "report/analysis/emphasis.h"
#include "report/analysis/sentences.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/display/terminal.h"
#include "report/formats/text_page.h"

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
struct table {
    FILE *out;
    bool before_seen, after_seen;
    const char *unseen; /* stands in their place */
};

static void write_row(const struct table *table, const char *name, const char *before,
                      const char *after, const char *change)
{
    g_autofree char *row =
        g_strdup_printf(ROW_FORMAT, name, table->before_seen ? before : table->unseen,
                        table->after_seen ? after : table->unseen,
                        !*change || (table->before_seen && table->after_seen) ? change : "?");
    fprintf(table->out, "%s\n", g_strchomp(row));
}

static void write_amounts(const struct table *table, const char *name,
                          struct words (*show)(uint64_t), uint64_t before, uint64_t after)
{
    write_row(table, name, show(before).text, show(after).text,
              change_words((double)before, (double)after).text);
}

static void write_rates(const struct table *table, const char *name, double before, double after)
{
    write_row(table, name, words_rate(before).text, words_rate(after).text,
              change_words(before, after).text);
}

static void write_wait_totals(FILE *out, const struct diff *diff)
{
    uint64_t before_ns = diff->before.duration_ns;
    uint64_t after_ns = diff->after.duration_ns;
    const struct totals *before = &diff->before.report->totals;
    const struct totals *after = &diff->after.report->totals;
    struct table always = {out, true, true, NULL};
    struct table table = {out, diff->before.report->allocator.coverage != COVERAGE_NONE,
                          diff->after.report->allocator.coverage != COVERAGE_NONE, "unseen"};

    write_row(&always, "", "before", "after", "change");
    write_amounts(&always, "Run length", words_duration, before_ns, after_ns);
    write_amounts(&table, "Waits", words_count, before->count, after->count);
    if (before->unattributed_count || after->unattributed_count)
        write_amounts(&table, "  with no stack", words_count, before->unattributed_count,
                      after->unattributed_count);
    write_amounts(&table, "Time waited", words_duration, before->wait_ns, after->wait_ns);
    write_amounts(&table, "Longest wait", words_duration, before->max_wait_ns, after->max_wait_ns);
    if (!before_ns || !after_ns)
        return;
    write_rates(&table, "Waits a second", per_second(before->count, before_ns),
                per_second(after->count, after_ns));
    write_rates(&table, "Threads waiting", report_threads_lost(diff->before.report),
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
    struct table table = {out, before->measured, after->measured, "not measured"};

    fputc('\n', out);
    write_amounts(&table, "System calls", words_count, before->count, after->count);
    if (!before->measured && !after->measured)
        return;
    write_amounts(&table, "Time in calls", words_duration, before->time_ns, after->time_ns);
    write_amounts(&table, "Given back", words_bytes, before->released_bytes, after->released_bytes);
    write_amounts(&table, "Page faults", words_count, before->minor_faults, after->minor_faults);
    write_amounts(&table, "System time", words_duration, before->system_ns, after->system_ns);
    write_amounts(&table, "Peak resident", words_bytes, before->peak_resident_bytes,
                  after->peak_resident_bytes);
    write_amounts(&table, "Cost in kernel", words_duration,
                  report_kernel_cost_ns(diff->before.report),
                  report_kernel_cost_ns(diff->after.report));
    if (!diff->before.duration_ns || !diff->after.duration_ns)
        return;
    write_rates(&table, "  in threads", threads_in_kernel(&diff->before),
                threads_in_kernel(&diff->after));
    write_row(&table, "Verdict on calls",
              severity_word(report_kernel_severity(diff->before.report)),
              severity_word(report_kernel_severity(diff->after.report)), "");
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

/* Fewer waits are no gain if the time went into the kernel instead. NULL if nothing needs saying.
 */
static const char *text_of_kernel_warning(const struct diff *diff)
{
    const struct report *before = diff->before.report, *after = diff->after.report;
    uint64_t before_ns = report_kernel_cost_ns(before), after_ns = report_kernel_cost_ns(after);

    if (!diff->kernel_stacks)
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
        return intern_printf("%s allocator's cost in the kernel rose, %s.", but, figures);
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
        fprintf(out, "%s%s%s", i ? ", " : "        Findings: ",
                words_escaped(g_array_index(findings, struct finding, i).id),
                i + 1 == findings->len ? "\n" : "");
    g_autoptr(GPtrArray) caveats = report_caveats(side->report);
    for (unsigned i = 0; i < caveats->len; i++)
        fprintf(out, "        %s\n", words_escaped(caveats->pdata[i]));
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
                         const char *events, const struct text_options *options)
{
    const struct stack_pair *pair = &change->pair;
    fprintf(out, "\n  %s   ", words_escaped(words_operation(pair->stack)));
    if (change->kind == CHANGE_GREW || change->kind == CHANGE_SHRANK)
        fprintf(out, "%s   ", change_words(change->before, change->after).text);
    if (diff->by_rate) {
        double unit = diff->sort == SORT_WAIT ? 1e9 : 1;
        fprintf(out, "%s -> %s %s; in all ", words_rate(change->before / unit).text,
                words_rate(change->after / unit).text,
                diff->sort != SORT_WAIT ? "a second"
                : pair->stack->call     ? "threads"
                                        : "threads waiting");
    }
    fprintf(out, "%s -> %s %s, %s -> %s", words_count(pair->before.count).text,
            words_count(pair->after.count).text, events, words_duration(pair->before.wait_ns).text,
            words_duration(pair->after.wait_ns).text);
    if (pair->released_before || pair->released_after)
        fprintf(out, ", %s -> %s given back", words_bytes(pair->released_before).text,
                words_bytes(pair->released_after).text);
    fputc('\n', out);
    text_write_frames(out, pair->stack, options->columns ? SCREEN_FRAMES : 0, options);
}

static unsigned count_kind(const GArray *changes, enum change_kind kind)
{
    unsigned count = 0;
    for (unsigned i = 0; i < changes->len; i++)
        count += g_array_index(changes, struct change, i).kind == kind;
    return count;
}

static void write_changes(FILE *out, const struct diff *diff, const GArray *changes,
                          const char *noun, const char *events, const struct text_options *options)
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
                write_change(out, diff, change, events, options);
                shown++;
            }
        }
    }
    unsigned same = count_kind(changes, CHANGE_NONE);
    if (same)
        fprintf(out, "\n%s changed by less than %d%%.\n", words_count_of(same, noun).text,
                CHANGE_PERCENT);
}

void diff_write_text(FILE *out, const struct diff *diff, unsigned top)
{
    struct text_options options = {
        .top = top, .colour = stream_has_colour(out), .columns = stream_columns(out)};
    write_side(out, "Before:", &diff->before);
    write_side(out, "After:", &diff->after);
    fputc('\n', out);
    write_kernel_warning(out, diff, &options);
    write_wait_totals(out, diff);
    write_kernel_totals(out, diff);
    write_advice(out, diff);
    write_changes(out, diff, diff->stacks, "stack", "waits", &options);
    write_changes(out, diff, diff->holders, "holder", "holds", &options);
    if (diff->kernel_stacks)
        write_changes(out, diff, diff->kernel_stacks, "system call stack", "calls", &options);
}
