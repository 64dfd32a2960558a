/* An experiment's result. */
#include "report/tune/tune.h"

#include <math.h>
#include <string.h>

#include "report/formats/formats.h"

#define ROW "%-*s %8s  %-19s %6s %9s %8s %7s %7s  %s\n"

enum {
    NAME_COLUMNS_MIN = 20
};

static struct words duration(double ns)
{
    return words_duration(saturated_from_real(ns));
}

static struct words figure(const struct experiment *experiment, double value)
{
    struct words words = duration(value);

    if (experiment_has_pattern(experiment) && value >= 1000 && value < (double)INT64_MAX)
        words = words_count((uint64_t)llround(value));
    else if (experiment_has_pattern(experiment))
        g_snprintf(words.text, sizeof words.text, "%.4g", value);
    return words;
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
    return diagnosis->cost.kernel_ns ? words_duration(diagnosis->cost.kernel_ns)
                                     : (struct words){"0"};
}

static struct words own_work(const struct diagnosis *diagnosis)
{
    if (!diagnosis->valid)
        return (struct words){"-"};
    if (!diagnosis->seen || !cpu_has_figures(&diagnosis->cpu))
        return (struct words){"unseen"};
    struct words words = words_percent(diagnosis->cost.own_ns, diagnosis->cost.base_ns);
    g_strlcat(words.text, diagnosis->cpu.measured ? "" : "+", sizeof words.text);
    return words;
}

static void write_row(FILE *out, int width, const struct candidate *candidate,
                      const struct experiment *experiment)
{
    const struct candidate *baseline = experiment->baseline;

    if (candidate->problem) {
        fprintf(out, "%-*s %s\n", width, candidate->remedy.name, words_escaped(candidate->problem));
        return;
    }
    if (!candidate->timings.figures.count) {
        fprintf(out, ROW, width, candidate->remedy.name, "-", "", "", "-", "-",
                kernel_cost(&candidate->diagnosis).text, own_work(&candidate->diagnosis).text,
                waiting(&candidate->diagnosis).text);
        return;
    }
    struct summary all = series_summary(&candidate->timings.figures);
    double before = series_summary(&baseline->timings.figures).median;
    bool compares = candidate != baseline && before > 0;
    fprintf(out, ROW, width, candidate->remedy.name, figure(experiment, all.median).text,
            intern_printf("%s to %s", figure(experiment, all.min).text,
                          figure(experiment, all.max).text),
            compares ? intern_printf("%+.0f%%", 100 * (all.median / before - 1)) : "",
            peak_memory(candidate).text, duration(series_summary(&candidate->cpu_ns).median).text,
            kernel_cost(&candidate->diagnosis).text, own_work(&candidate->diagnosis).text,
            waiting(&candidate->diagnosis).text);
}

static void write_settings(FILE *out, const struct candidate *candidate)
{
    g_autoptr(GString) line = g_string_new(NULL);
    const char *variables = words_variables(remedy_lines(&candidate->remedy));

    for (char **name = candidate->unset; name && *name; name++)
        append_shell_word(g_string_append(line, line->len ? " -u " : "env -u "), *name);
    fprintf(out, "%s%s%s\n", words_escaped(line->str), line->len && *variables ? " " : "",
            variables);
}

static void write_table(FILE *out, const struct experiment *experiment)
{
    const GPtrArray *candidates = experiment->candidates;
    int width = NAME_COLUMNS_MIN;

    ptr_array_for_each(const struct candidate, each, candidates)
        width = MAX(width, (int)strlen(each->remedy.name) + 1);
    fputs("\nTried:\n", out);
    for (guint i = 1; i < candidates->len; i++) {
        const struct candidate *candidate = candidates->pdata[i];
        if (*candidate->remedy.settings || candidate->unset) {
            fprintf(out, "  %-*s", width, candidate->remedy.name);
            write_settings(out, candidate);
        }
    }
    fprintf(out, "\n" ROW, width, "", experiment->runner.load ? "load's" : "wall", "", "", "peak",
            "CPU", "kernel", "own", "threads");
    fprintf(out, ROW, width, "", experiment_has_pattern(experiment) ? "figure" : "time", "range",
            "change", "memory", "time", "cost", "work", "waiting");
    ptr_array_for_each(const struct candidate, each, candidates)
        write_row(out, width, each, experiment);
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
    const struct series *figures = &experiment->final_candidate.figures;

    return intern_printf(
        "In %zu fresh runs each, %s %s %s and the baseline %s", figures->count,
        experiment->finalist->remedy.name, experiment_has_pattern(experiment) ? "gave" : "took",
        figure(experiment, series_summary(figures).median).text,
        figure(experiment, series_summary(&experiment->final_baseline.figures).median).text);
}

/* A sentence or two, as an interned string. */
static const char *experiment_conclusion(const struct experiment *experiment)
{
    const struct candidate *finalist = experiment->finalist, *large = experiment->too_large;
    if (experiment->conclusion == CONCLUSION_UNFINISHED)
        return "Stopped early: nothing was confirmed, so nothing is recommended.";
    if (experiment->conclusion == CONCLUSION_GAIN)
        return intern_printf("%s: %.0f%% %s, with a peak memory of %s against %s.%s",
                             describe_confirmation(experiment), 100 * experiment_gain(experiment),
                             experiment_maximizes(experiment) ? "more" : "less",
                             peak_memory(finalist).text, peak_memory(experiment->baseline).text,
                             large ? intern_printf(" The fastest, %s, won little more and took %s.",
                                                   large->remedy.name, peak_memory(large).text)
                                   : "");
    if (experiment->conclusion == CONCLUSION_NO_CONTENTION)
        return "The allocator's cost is negligible, so nothing is recommended. --all tries "
               "remedies anyway.";
    bool is_any_timed = false, has_allocator = false;
    ptr_array_for_each(const struct candidate, each, experiment->candidates) {
        is_any_timed |= each != experiment->baseline && !each->problem;
        has_allocator |= *allocator_descriptor_named(each->remedy.name)->name != '\0';
    }
    const char *hint =
        has_allocator
            ? ""
            : intern_printf(" No other allocator was found for %s: install one, such as mimalloc.",
                            experiment->baseline->diagnosis.libc->name);
    if (!is_any_timed)
        return intern_printf("%s, so nothing is recommended.%s",
                             experiment->candidates->len == 1 ? "There was nothing to try"
                                                              : "No candidate got through its runs",
                             hint);
    if (finalist && finalist->problem)
        return intern_printf("The fastest, %s, did not get through its fresh runs, so nothing is "
                             "recommended.",
                             finalist->remedy.name);
    const char *verdict =
        intern_printf("Nothing beat the noise, so nothing is recommended.%s", hint);
    unsigned runs = experiment->runs_to_settle;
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
        fprintf(out, "Run the %s with:\n\n", experiment->runner.load ? "server" : "command");
        write_settings(out, experiment->finalist);
    }
}

/* An experiment's result as JSON, which docs/json-report.md describes. */

enum {
    TUNE_JSON_VERSION = 1
};

static const char *const status_names[] = {
    [CANDIDATE_OK] = "ok",
    [CANDIDATE_FAILED] = "failed",
    [CANDIDATE_TIMED_OUT] = "overran",
    [CANDIDATE_UNUSABLE] = "unusable",
};

static const char *const conclusion_names[] = {
    [CONCLUSION_UNFINISHED] = "unfinished",
    [CONCLUSION_NO_CONTENTION] = "no-contention",
    [CONCLUSION_NO_GAIN] = "no-gain",
    [CONCLUSION_GAIN] = "gain",
};

static json_t *string_json(const char *bytes)
{
    return json_string(*bytes ? intern_string(bytes) : "");
}

static json_t *integer_json(double value)
{
    return json_integer((json_int_t)value);
}

static json_t *series_json(const struct series *series, json_t *(*number)(double))
{
    if (!series->count)
        return NULL;
    json_t *samples = json_array();
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(samples, number(series->values[i]));
    struct summary summary = series_summary(series);
    return json_pack("{so so so so}", "median", number(summary.median), "min", number(summary.min),
                     "max", number(summary.max), "samples", samples);
}

static json_t *figures_json(const struct experiment *experiment, const struct timings *timings)
{
    return experiment_has_pattern(experiment) ? series_json(&timings->figures, json_real) : NULL;
}

static json_t *settings_json(const struct candidate *candidate)
{
    json_t *settings = json_object();
    for (char **setting = candidate->remedy.settings; *setting; setting++) {
        g_auto(GStrv) parts = g_strsplit(*setting, "=", 2);
        json_object_set_new(settings, parts[0], string_json(parts[1]));
    }
    return settings;
}

static json_t *unset_json(const struct candidate *candidate)
{
    json_t *names = json_array();
    for (char **name = candidate->unset; name && *name; name++)
        json_array_append_new(names, string_json(*name));
    return names;
}

static json_t *waiting_json(const struct diagnosis *diagnosis)
{
    if (!diagnosis->seen || diagnosis->coverage == COVERAGE_NONE)
        return NULL;
    json_t *findings = json_array();
    g_auto(GStrv) ids = g_strsplit(diagnosis->findings, " ", -1);
    for (char **id = ids; *id && **id; id++)
        json_array_append_new(findings, string_json(*id));
    return json_pack("{so ss sI sI sf so}", "allocator", string_json(diagnosis->allocator),
                     "coverage", coverage_name(diagnosis->coverage), "count",
                     (json_int_t)diagnosis->count, "wait_ns", (json_int_t)diagnosis->wait_ns,
                     "threads_lost", diagnosis->threads_lost, "findings", findings);
}

static json_t *kernel_json(const struct diagnosis *diagnosis)
{
    const struct kernel_totals *kernel = &diagnosis->kernel;

    if (!diagnosis->seen || !kernel->measured)
        return NULL;
    return json_pack("{sI sI sI sI sI}", "count", (json_int_t)kernel->count, "time_ns",
                     (json_int_t)kernel->time_ns, "released_bytes",
                     (json_int_t)kernel->returned_bytes, "minor_faults",
                     (json_int_t)kernel->minor_faults, "cost_ns",
                     (json_int_t)diagnosis->cost.kernel_ns);
}

static json_t *cpu_json(const struct diagnosis *diagnosis)
{
    const struct cpu_totals *cpu = &diagnosis->cpu;

    if (!diagnosis->seen || !cpu_has_figures(cpu))
        return NULL;
    return json_pack("{sb sI sI sf}", "measured", cpu->measured, "samples",
                     (json_int_t)cpu->samples, "time_ns", (json_int_t)cpu->time_ns, "share",
                     (double)cpu->time_ns / (double)diagnosis->cost.base_ns);
}

static json_t *candidate_json(const struct experiment *experiment,
                              const struct candidate *candidate)
{
    return json_pack("{ss so so ss ss? so? so? so? so? so? so? so?}", "name",
                     candidate->remedy.name, "environment", settings_json(candidate), "unset",
                     unset_json(candidate), "status", status_names[candidate->status], "problem",
                     candidate->problem, "wall_ns",
                     series_json(&candidate->timings.wall_ns, integer_json), "figure",
                     figures_json(experiment, &candidate->timings), "cpu_ns",
                     series_json(&candidate->cpu_ns, integer_json), "peak_memory_bytes",
                     series_json(&candidate->peak_bytes, integer_json), "waiting",
                     waiting_json(&candidate->diagnosis), "kernel",
                     kernel_json(&candidate->diagnosis), "cpu", cpu_json(&candidate->diagnosis));
}

static json_t *confirmation_json(const struct experiment *experiment)
{
    if (!experiment->finalist || experiment->conclusion == CONCLUSION_UNFINISHED)
        return NULL;
    unsigned runs = experiment->runs_to_settle;
    return json_pack("{ss so? so? so? so? sf so?}", "name", experiment->finalist->remedy.name,
                     "baseline_wall_ns",
                     series_json(&experiment->final_baseline.wall_ns, integer_json), "wall_ns",
                     series_json(&experiment->final_candidate.wall_ns, integer_json),
                     "baseline_figure", figures_json(experiment, &experiment->final_baseline),
                     "figure", figures_json(experiment, &experiment->final_candidate), "p_value",
                     experiment->p_value, "runs_to_settle", runs ? json_integer(runs) : NULL);
}

static json_t *recommendation_json(const struct experiment *experiment)
{
    if (experiment->conclusion != CONCLUSION_GAIN)
        return NULL;
    return json_pack("{ss so so sf sI sI}", "name", experiment->finalist->remedy.name,
                     "environment", settings_json(experiment->finalist), "unset",
                     unset_json(experiment->finalist), "gain", experiment_gain(experiment),
                     "peak_memory_bytes",
                     (json_int_t)series_summary(&experiment->finalist->peak_bytes).median,
                     "baseline_peak_memory_bytes",
                     (json_int_t)series_summary(&experiment->baseline->peak_bytes).median);
}

void experiment_write_json(FILE *out, const struct experiment *experiment)
{
    json_t *candidates = json_array();
    g_autoptr(GPtrArray) words =
        trace_command_words(experiment->runner.command, experiment->keeps_arguments);

    for (guint i = 1; i < experiment->candidates->len; i++)
        json_array_append_new(candidates,
                              candidate_json(experiment, experiment->candidates->pdata[i]));

    json_auto_t *result = json_pack(
        "{ss si so ss so so so? ss ss so?}", "format", "heapjam-tune", "version", TUNE_JSON_VERSION,
        "command", json_of_strings(words), "goal",
        !experiment_has_pattern(experiment) ? "time"
        : experiment_maximizes(experiment)  ? "maximize"
                                            : "minimize",
        "baseline", candidate_json(experiment, experiment->baseline), "candidates", candidates,
        "confirmation", confirmation_json(experiment), "conclusion",
        conclusion_names[experiment->conclusion], "text", experiment_conclusion(experiment),
        "recommendation", recommendation_json(experiment));
    json_write(out, result);
}
