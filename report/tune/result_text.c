#include "report/tune/result_text.h"

#include <string.h>

#include "report/display/figures.h"
#include "report/display/names.h"

#define ROW "%-20s %8s  %-19s %6s %8s %9s  %s\n"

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

static void write_row(FILE *out, const struct candidate *candidate,
                      const struct candidate *baseline)
{
    if (candidate->problem) {
        fprintf(out, "%-20s %s\n", candidate->remedy.name, words_escaped(candidate->problem));
        return;
    }
    if (!candidate->wall_ns.count) {
        fprintf(out, ROW, candidate->remedy.name, "-", "", "", "-", "-",
                waiting(&candidate->diagnosis).text);
        return;
    }
    struct summary wall = series_summary(&candidate->wall_ns);
    double before = series_summary(&baseline->wall_ns).median;
    bool compares = candidate != baseline && before > 0;
    fprintf(out, ROW, candidate->remedy.name, duration(wall.median).text,
            intern_printf("%s to %s", duration(wall.min).text, duration(wall.max).text),
            compares ? intern_printf("%+.0f%%", 100 * (wall.median / before - 1)) : "",
            duration(series_summary(&candidate->cpu_ns).median).text,
            words_bytes((uint64_t)series_summary(&candidate->peak_bytes).median).text,
            waiting(&candidate->diagnosis).text);
}

/* Writes NAME=VALUE words, quoted for a shell. */
static void write_settings(FILE *out, const struct candidate *candidate)
{
    for (char **setting = candidate->remedy.settings; *setting; setting++) {
        const char *value = strchr(*setting, '=') + 1;
        bool plain = !value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=.,:/@%")];
        g_autofree char *word = plain ? g_strdup(value) : g_shell_quote(value);
        fprintf(out, "%s%.*s%s", setting == candidate->remedy.settings ? "" : " ",
                (int)(value - *setting), *setting, words_escaped(intern_string(word)));
    }
    fputc('\n', out);
}

static void write_table(FILE *out, const struct experiment *experiment)
{
    const GPtrArray *candidates = experiment->candidates;
    fputs("\nTried:\n", out);
    for (guint i = 1; i < candidates->len; i++) {
        const struct candidate *candidate = candidates->pdata[i];
        if (*candidate->remedy.settings) {
            fprintf(out, "  %-20s", candidate->remedy.name);
            write_settings(out, candidate);
        }
    }
    fprintf(out, "\n" ROW, "", "wall", "", "", "CPU", "peak", "threads");
    fprintf(out, ROW, "", "time", "range", "change", "time", "memory", "waiting");
    for (guint i = 0; i < candidates->len; i++)
        write_row(out, candidates->pdata[i], experiment->baseline);
}

static void write_diagnosis(FILE *out, const struct diagnosis *diagnosis)
{
    fprintf(out, "%s\n%s\n", words_escaped(intern_string(diagnosis->title)), diagnosis->headline);
    if (*diagnosis->note)
        fprintf(out, "%s\n", words_escaped(intern_string(diagnosis->note)));
    for (size_t i = 0; i < diagnosis->symptoms.finding_count; i++)
        fprintf(out, "%s%s", i ? ", " : "Findings: ", finding_ids[diagnosis->symptoms.findings[i]]);
    if (diagnosis->symptoms.finding_count)
        fputc('\n', out);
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
        return intern_printf("%s: %.0f%% less.", describe_confirmation(experiment),
                             100 * experiment_gain(experiment));
    if (experiment->conclusion == CONCLUSION_NO_CONTENTION)
        return experiment->baseline->diagnosis.seen
                   ? "Contention is negligible, so nothing is recommended."
                   : "No traced process started a second thread, so nothing is recommended.";
    if (experiment->candidates->len == 1)
        return "There was nothing to try, so nothing is recommended. Install another allocator.";
    if (finalist && finalist->problem)
        return intern_printf("The fastest, %s, did not get through its fresh runs, so nothing is "
                             "recommended.",
                             finalist->remedy.name);
    const char *verdict = "Nothing beat the noise, so nothing is recommended.";
    return finalist ? intern_printf("%s, which may be chance.\n%s",
                                    describe_confirmation(experiment), verdict)
                    : verdict;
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
