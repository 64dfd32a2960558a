#include "report/commands/diff_text.h"

#include <math.h>

#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/display/terminal.h"
#include "report/formats/text_page.h"

#define ROW_FORMAT "%-16s %14s %14s %10s\n"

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

/* A run's zeros mean nothing if its waits could not be seen. */
static void write_row(FILE *out, const struct diff *diff, const char *name, struct words before,
                      struct words after, struct words change)
{
    bool before_seen = diff->before.report->allocator.coverage != COVERAGE_NONE;
    bool after_seen = diff->after.report->allocator.coverage != COVERAGE_NONE;
    fprintf(out, ROW_FORMAT, name, before_seen ? before.text : "unseen",
            after_seen ? after.text : "unseen", before_seen && after_seen ? change.text : "?");
}

static void write_amounts(FILE *out, const struct diff *diff, const char *name,
                          struct words (*show)(uint64_t), uint64_t before, uint64_t after)
{
    write_row(out, diff, name, show(before), show(after),
              change_words((double)before, (double)after));
}

static void write_rates(FILE *out, const struct diff *diff, const char *name, double before,
                        double after)
{
    write_row(out, diff, name, words_rate(before), words_rate(after), change_words(before, after));
}

static void write_totals(FILE *out, const struct diff *diff)
{
    uint64_t before_ns = diff->before.duration_ns;
    uint64_t after_ns = diff->after.duration_ns;
    const struct totals *before = &diff->before.report->totals;
    const struct totals *after = &diff->after.report->totals;

    fprintf(out, ROW_FORMAT, "", "before", "after", "change");
    fprintf(out, ROW_FORMAT, "Run length", words_duration(before_ns).text,
            words_duration(after_ns).text, change_words((double)before_ns, (double)after_ns).text);
    write_amounts(out, diff, "Waits", words_count, before->count, after->count);
    if (before->unattributed_count || after->unattributed_count)
        write_amounts(out, diff, "  with no stack", words_count, before->unattributed_count,
                      after->unattributed_count);
    write_amounts(out, diff, "Time waited", words_duration, before->wait_ns, after->wait_ns);
    write_amounts(out, diff, "Longest wait", words_duration, before->max_wait_ns,
                  after->max_wait_ns);
    if (!before_ns || !after_ns)
        return;
    write_rates(out, diff, "Waits a second", per_second(before->count, before_ns),
                per_second(after->count, after_ns));
    write_rates(out, diff, "Threads lost", report_threads_lost(diff->before.report),
                report_threads_lost(diff->after.report));
    fprintf(out, "%-16s %14s %14s\n", "Verdict",
            severity_name(report_severity(diff->before.report)),
            severity_name(report_severity(diff->after.report)));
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
        fputs("\nNot every wait could be seen, so a change may be one in what was seen.\n", out);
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
    fprintf(out, "\n  %s   ", words_escaped(pair->stack->operation));
    if (change->kind == CHANGE_GREW || change->kind == CHANGE_SHRANK)
        fprintf(out, "%s   ", change_words(change->before, change->after).text);
    if (diff->by_rate) {
        double unit = diff->sort == SORT_WAIT ? 1e9 : 1;
        fprintf(out, "%s -> %s %s; in all ", words_rate(change->before / unit).text,
                words_rate(change->after / unit).text,
                diff->sort == SORT_WAIT ? "threads lost" : "a second");
    }
    fprintf(out, "%s -> %s %s, %s -> %s\n", words_count(pair->before.count).text,
            words_count(pair->after.count).text, events, words_duration(pair->before.wait_ns).text,
            words_duration(pair->after.wait_ns).text);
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
                          const struct text_options *options)
{
    bool holders = changes == diff->holders;
    for (enum change_kind kind = 0; kind < CHANGE_NONE; kind++) {
        unsigned count = count_kind(changes, kind);
        if (!count)
            continue;
        const char *colour = kind < CHANGE_SHRANK ? "\033[1;31m" : "\033[1;32m";
        fprintf(out, "\n%s%s %s%s", options->colour ? colour : "",
                words_count_of(count, holders ? "holder" : "stack").text, change_names[kind],
                options->colour ? "\033[0m" : "");
        if (count > options->top)
            fprintf(out, " (showing %u)", options->top);
        fputc('\n', out);
        for (unsigned i = 0, shown = 0; i < changes->len && shown < options->top; i++) {
            const struct change *change = &g_array_index(changes, struct change, i);
            if (change->kind == kind) {
                write_change(out, diff, change, holders ? "holds" : "waits", options);
                shown++;
            }
        }
    }
    unsigned same = count_kind(changes, CHANGE_NONE);
    if (same)
        fprintf(out, "\n%s changed by less than %d%%.\n",
                words_count_of(same, holders ? "holder" : "stack").text, CHANGE_PERCENT);
}

void diff_write_text(FILE *out, const struct diff *diff, unsigned top)
{
    struct text_options options = {
        .top = top, .colour = stream_has_colour(out), .columns = stream_columns(out)};
    write_side(out, "Before:", &diff->before);
    write_side(out, "After:", &diff->after);
    fputc('\n', out);
    write_totals(out, diff);
    write_advice(out, diff);
    write_changes(out, diff, diff->stacks, &options);
    write_changes(out, diff, diff->holders, &options);
}
