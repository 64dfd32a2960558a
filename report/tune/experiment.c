/* The steps of `heapjam tune`. */
#include "report/tune/tune.h"

#include <math.h>
#include <sys/wait.h>

#include "report/display/display.h"

/* Shows on stderr how far the runs are. */

#define BAR_FULL "################"
#define BAR_CELLS ((unsigned)sizeof BAR_FULL - 1)

static void progress_start(struct progress *progress, unsigned total)
{
    *progress = (struct progress){.total = total, .start_ns = monotonic_ns()};
}

static void progress_stage(struct progress *progress, const char *stage)
{
    progress->stage = stage;
    if (!stream_columns(stderr))
        print_notice("%s (%u of %u runs done)", stage, progress->started, progress->total);
}

static void progress_clear(struct progress *progress)
{
    /* The terminal may have echoed a "^C" after the line. */
    if (progress->width)
        fprintf(stderr, "\r%*s\r", (int)MIN(progress->width + 2, stream_columns(stderr)), "");
    progress->width = 0;
}

/* A run begins. */
static void progress_step(struct progress *progress, const char *name)
{
    unsigned done = progress->started++, columns = stream_columns(stderr);
    if (!columns)
        return;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "[%-*.*s] %u/%u", (int)BAR_CELLS,
                    (int)(BAR_CELLS * done / progress->total), BAR_FULL, progress->started,
                    progress->total);
    if (done) {
        uint64_t left_ns = (monotonic_ns() - progress->start_ns) / done * (progress->total - done);
        g_string_append_printf(line, ", %s left", words_duration(left_ns).text);
    }
    g_string_append_printf(line, ": %s: %s", progress->stage, name);

    progress_clear(progress);
    progress->width = MIN((unsigned)line->len, columns - 1);
    fprintf(stderr, "%.*s", (int)progress->width, line->str);
}

/* A candidate is as good as the fastest if it is behind by no more than this share of the
 * baseline's time, and wins half as much. Far more memory is this many times as much, and this much
 * more. */
#define NEARLY_AS_FAST 0.05
#define FAR_MORE_MEMORY 1.5
#define FAR_MORE_BYTES (16 << 20)
#define TIMEOUT_MARGIN_NS UINT64_C(10000000000)

enum {
    /* With eight runs each, a clear gain stays significant despite one outlier. */
    CONFIRMING_RUNS_MIN = 8,
    TIMEOUT_FACTOR = 3,
};

static unsigned confirming_runs(const struct experiment *experiment)
{
    return MAX(experiment->runs, CONFIRMING_RUNS_MIN);
}

static bool is_usable(const struct candidate *candidate)
{
    return candidate->status == CANDIDATE_OK;
}

/* Marks the candidate if the run failed. Returns whether the experiment can go on. */
static bool check_trial(struct experiment *experiment, struct candidate *candidate,
                        const struct trial *trial)
{
    if (trial->problem) {
        candidate->status = trial->timed_out ? CANDIDATE_TIMED_OUT : CANDIDATE_FAILED;
        candidate->problem = intern_printf("failed: %s", trial->problem);
    } else if (trial->timed_out) {
        candidate->status = CANDIDATE_TIMED_OUT;
        candidate->problem = intern_printf("overran the limit of %s",
                                           words_duration(experiment->runner.timeout_ns).text);
    } else if (trial->wait_status != experiment->wait_status) {
        candidate->status = CANDIDATE_FAILED;
        candidate->problem = intern_printf("failed: it %s", trial->ending);
    }
    if (is_usable(experiment->baseline))
        return true;
    progress_clear(&experiment->progress);
    if (trial->problem)
        print_notice("with no change of settings, %s", trial->problem);
    else
        print_notice("with no change, the command %s. It must end by itself, and in the same way, "
                     "every time",
                     candidate->problem);
    fputs(intern_or_empty(trial->output), stderr);
    experiment->runner.failure_status = STATUS_FAILED;
    return false;
}

static bool trace_candidate(struct experiment *experiment, struct candidate *candidate,
                            struct trial *trial)
{
    g_auto(GStrv) environment = candidate_environment(candidate);
    return trial_trace(&experiment->runner, environment, candidate->release_stack, trial,
                       &candidate->diagnosis);
}

static bool trace_baseline(struct experiment *experiment, struct trial *trial)
{
    print_notice("tracing the %s once to choose candidates; its output is not shown",
                 experiment->runner.load ? "server" : "command");
    if (!trace_candidate(experiment, experiment->baseline, trial))
        return false;
    /* Any exit status is accepted, as long as every run has it. Death by a signal is not. */
    experiment->wait_status = WIFEXITED(trial->wait_status) ? trial->wait_status : 0;
    if (!check_trial(experiment, experiment->baseline, trial))
        return false;
    if (experiment->wait_status)
        print_notice("the command %s, so every run has to", trial->ending);

    const struct diagnosis *diagnosis = &experiment->baseline->diagnosis;
    if (!diagnosis->seen && diagnosis->unseen) {
        print_notice("%s", diagnosis->note);
        experiment->runner.failure_status = STATUS_FAILED;
        return false;
    }
    if (!experiment->runner.timeout_ns)
        experiment->runner.timeout_ns = TIMEOUT_FACTOR * trial->wall_ns + TIMEOUT_MARGIN_NS;
    return true;
}

static void announce_plan(struct experiment *experiment, uint64_t run_ns)
{
    unsigned usable = 0;
    for (guint i = 1; i < experiment->candidates->len; i++)
        usable += is_usable(experiment->candidates->pdata[i]);
    unsigned runs = usable + (usable + 1) * experiment->runs + 2 * confirming_runs(experiment);
    print_notice("%s: the %s will run up to %u more times, for about %s. Ctrl-C shows what "
                 "is known so far",
                 words_count_of(usable, "candidate").text,
                 experiment->runner.load ? "server" : "command", runs,
                 words_duration(runs * run_ns).text);
    progress_start(&experiment->progress, runs);
}

/* These runs also warm the caches for each candidate's libraries. */
static bool trace_candidates(struct experiment *experiment)
{
    progress_stage(&experiment->progress, "tracing the candidates");
    for (guint i = 1; i < experiment->candidates->len; i++) {
        struct candidate *candidate = experiment->candidates->pdata[i];
        struct trial trial;
        if (!is_usable(candidate))
            continue;
        progress_step(&experiment->progress, candidate->remedy.name);
        if (!trace_candidate(experiment, candidate, &trial) ||
            !check_trial(experiment, candidate, &trial))
            return false;
        if (is_usable(candidate) && candidate->allocator && candidate->diagnosis.seen &&
            !diagnosis_uses(&candidate->diagnosis, candidate->allocator)) {
            candidate->status = CANDIDATE_UNUSABLE;
            candidate->problem = intern_printf("had no effect: the allocator was still %s",
                                               candidate->diagnosis.allocator);
        }
    }
    return true;
}

static void shuffle(GPtrArray *items)
{
    for (guint i = items->len; i > 1; i--) {
        void **other = &items->pdata[g_random_int_range(0, (gint32)i)];
        void *last = items->pdata[i - 1];
        items->pdata[i - 1] = *other;
        *other = last;
    }
}

static void record_times(struct experiment *experiment, struct candidate *candidate,
                         const struct trial *trial)
{
    struct timings *timings = !experiment->finalist               ? &candidate->timings
                              : candidate == experiment->finalist ? &experiment->final_candidate
                                                                  : &experiment->final_baseline;

    series_add(&timings->wall_ns, (double)trial->wall_ns);
    series_add(&timings->figures,
               experiment_has_pattern(experiment) ? trial->figure : (double)trial->wall_ns);
    if (experiment->finalist)
        return;
    series_add(&candidate->cpu_ns, (double)trial->cpu_ns);
    series_add(&candidate->peak_bytes, (double)trial->peak_bytes);
}

/* Runs each candidate once, in random order, so that a change in the machine's load favours
 * none. */
static bool time_round(struct experiment *experiment, GPtrArray *order)
{
    shuffle(order);
    ptr_array_for_each(struct candidate, candidate, order) {
        struct trial trial;
        if (!is_usable(candidate))
            continue;
        g_auto(GStrv) environment = candidate_environment(candidate);
        progress_step(&experiment->progress, candidate->remedy.name);
        if (!trial_time(&experiment->runner, environment, &trial) ||
            !check_trial(experiment, candidate, &trial))
            return false;
        if (is_usable(candidate))
            record_times(experiment, candidate, &trial);
    }
    return true;
}

static bool time_all_candidates(struct experiment *experiment)
{
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    g_ptr_array_extend(order, experiment->candidates, NULL, NULL);
    for (unsigned round = 1; round <= experiment->runs; round++) {
        progress_stage(&experiment->progress,
                       intern_printf("timing, round %u of %u", round, experiment->runs));
        if (!time_round(experiment, order))
            return false;
    }
    return true;
}

/* The figures as times, of which less is better: a rate becomes the time for one. */
static struct series times_of(const struct experiment *experiment, const struct timings *timings)
{
    struct series times = timings->figures;

    for (size_t i = 0; experiment_maximizes(experiment) && i < times.count; i++)
        times.values[i] = 1 / times.values[i];
    return times;
}

static double median_time(const struct experiment *experiment, const struct candidate *candidate)
{
    struct series times = times_of(experiment, &candidate->timings);
    return series_summary(&times).median;
}

/* Of those within a time and a peak of memory. A more drastic remedy has to be clearly faster than
 * a milder one. */
static struct candidate *fastest(const struct experiment *experiment, double most_time,
                                 double most_bytes)
{
    struct candidate *best = experiment->baseline;

    ptr_array_for_each(struct candidate, each, experiment->candidates)
        if (is_usable(each) &&
            median_time(experiment, each) < median_time(experiment, best) * (1 - MIN_GAIN) &&
            median_time(experiment, each) <= most_time &&
            series_summary(&each->peak_bytes).median <= most_bytes)
            best = each;
    return best == experiment->baseline ? NULL : best;
}

static void pick_finalist(struct experiment *experiment)
{
    struct candidate *best = fastest(experiment, INFINITY, INFINITY);
    if (!best)
        return;
    double gain = median_time(experiment, experiment->baseline) - median_time(experiment, best);
    double peak_bytes = series_summary(&best->peak_bytes).median;
    struct candidate *lean =
        fastest(experiment,
                median_time(experiment, best) +
                    MIN(NEARLY_AS_FAST * median_time(experiment, experiment->baseline), gain / 2),
                MIN(peak_bytes / FAR_MORE_MEMORY, peak_bytes - FAR_MORE_BYTES));

    experiment->finalist = lean ? lean : best;
    experiment->too_large = lean ? best : NULL;
}

static bool confirm_finalist(struct experiment *experiment)
{
    g_autoptr(GPtrArray) pair = g_ptr_array_new();
    g_ptr_array_add(pair, experiment->baseline);
    g_ptr_array_add(pair, experiment->finalist);
    progress_stage(&experiment->progress, "confirming the fastest with fresh runs");
    for (unsigned i = 0; i < confirming_runs(experiment) && is_usable(experiment->finalist); i++) {
        if (!time_round(experiment, pair))
            return false;
    }
    return true;
}

static enum conclusion run_stages(struct experiment *experiment)
{
    struct trial first;
    bool may_load_another = server_seems_ready(&experiment->runner);
    if (may_load_another)
        print_notice("--ready succeeds before the server is started. If another server answers it, "
                     "stop that first");
    if (!trace_baseline(experiment, &first))
        return CONCLUSION_UNFINISHED;
    const struct diagnosis *diagnosis = &experiment->baseline->diagnosis;
    if (may_load_another && !experiment->tries_all && diagnosis->severity == SEVERITY_NEGLIGIBLE) {
        print_notice("the load may not have reached this server, so its low cost proves nothing");
        experiment->runner.failure_status = STATUS_FAILED;
        return CONCLUSION_UNFINISHED;
    }
    if (!experiment->tries_all && diagnosis->severity == SEVERITY_NEGLIGIBLE)
        return CONCLUSION_NO_CONTENTION;

    candidates_choose(experiment->candidates, diagnosis);
    if (experiment->candidates->len == 1)
        return CONCLUSION_NO_GAIN;
    announce_plan(experiment, first.whole_ns);
    if (!trace_candidates(experiment) || !time_all_candidates(experiment))
        return CONCLUSION_UNFINISHED;

    pick_finalist(experiment);
    if (!experiment->finalist)
        return CONCLUSION_NO_GAIN;
    if (!confirm_finalist(experiment))
        return CONCLUSION_UNFINISHED;
    struct series times = times_of(experiment, &experiment->final_candidate);
    struct series baseline = times_of(experiment, &experiment->final_baseline);
    experiment->p_value = series_p_value(&times, &baseline);
    if (is_usable(experiment->finalist) && experiment->p_value > SIGNIFICANCE)
        experiment->runs_to_settle = series_runs_needed(&times, &baseline);
    return is_usable(experiment->finalist) && experiment->p_value <= SIGNIFICANCE
               ? CONCLUSION_GAIN
               : CONCLUSION_NO_GAIN;
}

void experiment_run(struct experiment *experiment)
{
    experiment->candidates = g_ptr_array_new_with_free_func(candidate_free);
    experiment->baseline = candidate_add(experiment->candidates, "baseline");
    experiment->conclusion = run_stages(experiment);
    progress_clear(&experiment->progress);
}

double experiment_gain(const struct experiment *experiment)
{
    double ratio = series_summary(&experiment->final_candidate.figures).median /
                   series_summary(&experiment->final_baseline.figures).median;
    return experiment_maximizes(experiment) ? ratio - 1 : 1 - ratio;
}
