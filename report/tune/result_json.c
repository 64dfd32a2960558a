#include "report/tune/result_json.h"

#include <jansson.h>
#include <string.h>

#include "report/launch/trace.h"
#include "report/tune/result_text.h"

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

static json_t *series_json(const struct series *series)
{
    if (!series->count)
        return NULL;
    json_t *samples = json_array();
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(samples, json_integer((json_int_t)series->values[i]));
    struct summary summary = series_summary(series);
    return json_pack("{sI sI sI so}", "median", (json_int_t)summary.median, "min",
                     (json_int_t)summary.min, "max", (json_int_t)summary.max, "samples", samples);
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
                     (json_int_t)kernel->released_bytes, "minor_faults",
                     (json_int_t)kernel->minor_faults, "cost_ns",
                     (json_int_t)diagnosis->kernel_cost_ns);
}

static json_t *candidate_json(const struct candidate *candidate)
{
    return json_pack("{ss so ss ss? so? so? so? so? so?}", "name", candidate->remedy.name,
                     "environment", settings_json(candidate), "status",
                     status_names[candidate->status], "problem", candidate->problem, "wall_ns",
                     series_json(&candidate->wall_ns), "cpu_ns", series_json(&candidate->cpu_ns),
                     "peak_memory_bytes", series_json(&candidate->peak_bytes), "waiting",
                     waiting_json(&candidate->diagnosis), "kernel",
                     kernel_json(&candidate->diagnosis));
}

static json_t *confirmation_json(const struct experiment *experiment)
{
    if (!experiment->finalist || experiment->conclusion == CONCLUSION_UNFINISHED)
        return NULL;
    unsigned runs = experiment_runs_to_settle(experiment);
    return json_pack("{ss so? so? sf so?}", "name", experiment->finalist->remedy.name,
                     "baseline_wall_ns", series_json(&experiment->final_baseline_ns), "wall_ns",
                     series_json(&experiment->final_candidate_ns), "p_value", experiment->p_value,
                     "runs_to_settle", runs ? json_integer(runs) : NULL);
}

static json_t *recommendation_json(const struct experiment *experiment)
{
    if (experiment->conclusion != CONCLUSION_GAIN)
        return NULL;
    return json_pack("{ss so sf sI sI}", "name", experiment->finalist->remedy.name, "environment",
                     settings_json(experiment->finalist), "gain", experiment_gain(experiment),
                     "peak_memory_bytes",
                     (json_int_t)series_summary(&experiment->finalist->peak_bytes).median,
                     "baseline_peak_memory_bytes",
                     (json_int_t)series_summary(&experiment->baseline->peak_bytes).median);
}

void experiment_write_json(FILE *out, const struct experiment *experiment)
{
    json_t *command = json_array(), *candidates = json_array();
    g_autoptr(GPtrArray) words =
        trace_command_words(experiment->runner.command, experiment->keeps_arguments);

    for (guint i = 0; i < words->len; i++)
        json_array_append_new(command, string_json(words->pdata[i]));
    for (guint i = 1; i < experiment->candidates->len; i++)
        json_array_append_new(candidates, candidate_json(experiment->candidates->pdata[i]));

    json_t *result = json_pack(
        "{ss si so so so so? ss ss so?}", "format", "heapjam-tune", "version", TUNE_JSON_VERSION,
        "command", command, "baseline", candidate_json(experiment->baseline), "candidates",
        candidates, "confirmation", confirmation_json(experiment), "conclusion",
        conclusion_names[experiment->conclusion], "text", experiment_conclusion(experiment),
        "recommendation", recommendation_json(experiment));
    json_dumpf(result, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(result);
}
