#include "report/tune/result_text.h"

#include <string.h>

#include "report/display/figures.h"
#include "report/display/names.h"

#define ROW "%-*s %8s  %-19s %6s %9s %8s %7s  %s\n"

enum {
    NAME_COLUMNS_MIN = 20
};

static struct words duration(double ns)
{
    return words_duration((uint64_t)ns);
}

static struct words waiting(const struct diagnosis *diagnosis)
{
    if (!diagnosis->valid)
        return (struct words){"-"};
    if (!diagnosis->seen || diagnosis->coverage == COVERAGE_NONE)
        return (struct words){"unseen"};
    struct words words = words_threads(diagnosis->threads_lost);
    if (diagnosis->coverage == COVERAGE_PARTIAL)
        g_strlcat(words.text, "+", sizeof words.text);
    return words;
}

static struct words peak_memory(const struct candidate *candidate)
{
    return words_bytes((uint64_t)series_summary(&candidate->peak_bytes).median);
}

static struct words kernel_cost(const struct diagnosis *diagnosis)
{
    if (!diagnosis->valid)
        return (struct words){"-"};
    if (!diagnosis->seen || !diagnosis->kernel.measured)
        return (struct words){"unseen"};
    return diagnosis->kernel_cost_ns ? words_duration(diagnosis->kernel_cost_ns)
                                     : (struct words){"0"};
}

static void write_row(FILE *out, int width, const struct candidate *candidate,
                      const struct candidate *baseline)
{
    if (candidate->problem) {
        fprintf(out, "%-*s %s\n", width, candidate->remedy.name, words_escaped(candidate->problem));
        return;
    }
    if (!candidate->wall_ns.count) {
        fprintf(out, ROW, width, candidate->remedy.name, "-", "", "", "-", "-",
                kernel_cost(&candidate->diagnosis).text, waiting(&candidate->diagnosis).text);
        return;
    }
    struct summary wall = series_summary(&candidate->wall_ns);
    double before = series_summary(&baseline->wall_ns).median;
    bool compares = candidate != baseline && before > 0;
    fprintf(out, ROW, width, candidate->remedy.name, duration(wall.median).text,
            intern_printf("%s to %s", duration(wall.min).text, duration(wall.max).text),
            compares ? intern_printf("%+.0f%%", 100 * (wall.median / before - 1)) : "",
            peak_memory(candidate).text, duration(series_summary(&candidate->cpu_ns).median).text,
            kernel_cost(&candidate->diagnosis).text, waiting(&candidate->diagnosis).text);
}

static void write_settings(FILE *out, const struct candidate *candidate)
{
    fprintf(out, "%s\n", words_variables(remedy_lines(&candidate->remedy)));
}

static void write_table(FILE *out, const struct experiment *experiment)
{
    const GPtrArray *candidates = experiment->candidates;
    int width = NAME_COLUMNS_MIN;

    for (guint i = 0; i < candidates->len; i++)
        width =
            MAX(width, (int)strlen(((struct candidate *)candidates->pdata[i])->remedy.name) + 1);
    fputs("\nTried:\n", out);
    for (guint i = 1; i < candidates->len; i++) {
        const struct candidate *candidate = candidates->pdata[i];
        if (*candidate->remedy.settings) {
            fprintf(out, "  %-*s", width, candidate->remedy.name);
            write_settings(out, candidate);
        }
    }
    fprintf(out, "\n" ROW, width, "", "wall", "", "", "peak", "CPU", "kernel", "threads");
    fprintf(out, ROW, width, "", "time", "range", "change", "memory", "time", "cost", "waiting");
    for (guint i = 0; i < candidates->len; i++)
        write_row(out, width, candidates->pdata[i], experiment->baseline);
}

static void write_diagnosis(FILE *out, const struct diagnosis *diagnosis)
{
    fprintf(out, "%s\n%s\n", words_escaped(intern_string(diagnosis->title)), diagnosis->headline);
    if (*diagnosis->note)
        fprintf(out, "%s\n", words_escaped(intern_string(diagnosis->note)));
    g_autoptr(GString) ids = g_string_new(diagnosis->findings);
    if (!ids->len)
        return;
    g_string_replace(g_string_truncate(ids, ids->len - 1), " ", ", ", 0);
    fprintf(out, "Findings: %s\n", ids->str);
}

static const char *describe_confirmation(const struct experiment *experiment)
{
    return intern_printf("In %zu fresh runs each, %s took %s and the baseline %s",
                         experiment->final_candidate_ns.count, experiment->finalist->remedy.name,
                         duration(series_summary(&experiment->final_candidate_ns).median).text,
                         duration(series_summary(&experiment->final_baseline_ns).median).text);
}

const char *experiment_conclusion(const struct experiment *experiment)
{
    const struct candidate *finalist = experiment->finalist;
    if (experiment->conclusion == CONCLUSION_UNFINISHED)
        return "Stopped early: nothing was confirmed, so nothing is recommended.";
    if (experiment->conclusion == CONCLUSION_GAIN)
        return intern_printf("%s: %.0f%% less, with a peak memory of %s against %s.",
                             describe_confirmation(experiment), 100 * experiment_gain(experiment),
                             peak_memory(finalist).text, peak_memory(experiment->baseline).text);
    if (experiment->conclusion == CONCLUSION_NO_CONTENTION)
        return experiment->baseline->diagnosis.seen
                   ? "The allocator's cost is negligible, so nothing is recommended. --all tries "
                     "remedies anyway."
                   : "No traced process started a second thread or gave back much memory, so "
                     "nothing is recommended. --all tries other allocators anyway.";
    if (experiment->candidates->len == 1)
        return "There was nothing to try, so nothing is recommended. Install another allocator.";
    if (finalist && finalist->problem)
        return intern_printf("The fastest, %s, did not get through its fresh runs, so nothing is "
                             "recommended.",
                             finalist->remedy.name);
    const char *verdict = "Nothing beat the noise, so nothing is recommended.";
    unsigned runs = experiment_runs_to_settle(experiment);
    if (!finalist)
        return verdict;
    return intern_printf("%s, which may be chance.%s\n%s", describe_confirmation(experiment),
                         runs ? intern_printf(" --runs %u would probably settle it.", runs) : "",
                         verdict);
}

void experiment_write_text(FILE *out, const struct experiment *experiment)
{
    if (experiment->baseline->diagnosis.seen)
        write_diagnosis(out, &experiment->baseline->diagnosis);
    if (experiment->candidates->len > 1) {
        write_table(out, experiment);
        fputc('\n', out);
    }
    fprintf(out, "%s\n", experiment_conclusion(experiment));
    if (experiment->conclusion == CONCLUSION_GAIN) {
        fputs("Run the command with:\n\n", out);
        write_settings(out, experiment->finalist);
    }
}
