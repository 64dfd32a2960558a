/* The experiment of `heapjam tune`. */
#ifndef REPORT_TUNE_TUNE_H
#define REPORT_TUNE_TUNE_H

#include <stddef.h>
#include <stdio.h>

#include "report/analysis/analysis.h"
#include "report/launch/launch.h"

/* statistics.c: Statistics of run times. They use ranks, because times are skewed and have
 * outliers. */

/* A gain must exceed MIN_GAIN of the time, with a p-value of at most SIGNIFICANCE. */
#define MIN_GAIN 0.02
#define SIGNIFICANCE 0.01

enum {
    RUNS_MAX = 100
};

struct series {
    size_t count;
    double values[RUNS_MAX];
};

/* All 0 for an empty series. */
struct summary {
    double min, median, max;
};

void series_add(struct series *series, double value);
struct summary series_summary(const struct series *series);

/* The chance that `times` would rank this far below `baseline` if it truly gained only MIN_GAIN:
 * a one-sided, exact Mann-Whitney test. It holds for one comparison that was planned beforehand,
 * and not for the best of several. */
double series_p_value(const struct series *times, const struct series *baseline);

/* How many runs of each would probably make that significant, if `times` truly wins as often as it
 * has so far. 0 if RUNS_MAX would not do. */
unsigned series_runs_needed(const struct series *times, const struct series *baseline);

/* diagnosis.c: What `tune` keeps of a traced run's report. It holds no pointer, because a child
 * process fills it in through shared memory. */

enum {
    REMEDIES_MAX = 24
};

struct diagnosis {
    const struct allocator_descriptor *libc;
    bool valid;
    unsigned seen, unseen; /* as in struct trace */
    enum severity severity;
    enum coverage coverage;
    uint64_t count, wait_ns;
    double threads_lost;
    struct kernel_totals kernel;
    struct cpu_totals cpu;
    struct cpu_cost cost;

    char allocator[64]; /* the name of the report's struct allocator */
    char title[256], headline[512], note[1024];
    char findings[256]; /* their ids, the best first, each followed by a space */

    /* The settings that are worth timing: those of the findings, and then the
     * allocators' others. */
    struct {
        char name[64], settings[1024]; /* one NAME=VALUE a line */
    } remedies[REMEDIES_MAX];
    unsigned remedy_count;
};

void diagnosis_make(struct diagnosis *diagnosis, struct trace *trace);

/* Whether any of the processes used this allocator. */
bool diagnosis_uses(const struct diagnosis *diagnosis,
                    const struct allocator_descriptor *allocator);

/* candidates.c: The remedies that `tune` times: settings, other allocators and the
 * release stack. */

enum candidate_status {
    CANDIDATE_OK,
    CANDIDATE_FAILED,
    CANDIDATE_TIMED_OUT,
    CANDIDATE_UNUSABLE,
};

struct timings {
    struct series wall_ns;
    struct series figures; /* those that the load printed, or else the same as wall_ns */
};

struct candidate {
    struct remedy remedy;
    char **unset; /* the variables that it takes out of the environment, or NULL */
    const struct allocator_descriptor *allocator; /* that it switches to, or NULL */
    bool release_stack;

    enum candidate_status status;
    const char *problem; /* unless the status is OK: a phrase to follow its name */
    struct diagnosis diagnosis;
    struct timings timings;
    struct series cpu_ns, peak_bytes;
};

/* Adds a candidate with no settings to a list of them. */
struct candidate *candidate_add(GPtrArray *candidates, const char *name);
void candidate_free(void *candidate);

/* This process's environment without heapjam in LD_PRELOAD, and that with the settings. */
char **own_environment(void);
char **candidate_environment(const struct candidate *candidate);

/* Adds the candidates that suit the diagnosis, the mildest first. */
void candidates_choose(GPtrArray *candidates, const struct diagnosis *diagnosis);

/* figure.c: Reads the figure to maximize or minimize from a load's output. */

/* What a server is tuned under. */
struct load {
    const char *command, *ready; /* for the shell; the second may be NULL */
    GRegex *pattern;             /* NULL if the figure is the load's time */
    bool maximizes;
    uint64_t patience_ns; /* for the server to start or stop; 0 for the default */
    const char *comma;    /* what stands for one in a figure: "" or "."; NULL before the first */
    double unit;          /* that the first figure had, and all are given in */
};

/* It is the last number in the first group of the last match, or in all of that if there is no
 * group. Returns NULL, or the problem. */
const char *figure_read(struct load *load, const char *output, double *figure);

/* runner.c: Runs one command to its end with its output hidden, and watches for signals. */

/* The command and the state that all of its runs share. */
struct runner {
    char **command;
    struct load *load;   /* NULL unless the command is a server */
    uint64_t timeout_ns; /* of the command or the load; 0 for none */
    struct trace *trace; /* of the present run, or NULL */
    int signal_fd;
    int streams[3], server_streams[3];
    off_t input_start; /* where a file on stdin is read from, each time; else -1 */
    GArray *inherited_children;

    /* Once either is set, no more can be run. */
    int stop_signal;    /* a signal's number */
    int failure_status; /* an exit status; the cause has been printed */
};

struct trial {
    bool timed_out;
    uint64_t wall_ns;  /* of the command or the load */
    uint64_t whole_ns; /* with a server's start, warm-up and end */
    uint64_t cpu_ns, peak_bytes;

    int wait_status;
    const char *ending;

    double figure;       /* of a server */
    const char *problem; /* NULL if it was measured */
    const char *output;  /* with a problem: escaped lines, ready to show */
};

/* Returns false after printing why. */
bool runner_open(struct runner *runner, char **command, struct load *load);

/* Reads the signals that have come. */
bool runner_is_stopped(struct runner *runner);

/* In a session of its own. Returns its pid, or a negative number if the runner has stopped. */
pid_t runner_start(struct runner *runner, char **command, char **environment, const int streams[3]);

/* Returns whether it ended before the deadline (0 for none) and before any new interruption. */
bool runner_wait(struct runner *runner, pid_t pid, uint64_t deadline_ns);

/* Waits for up to the limit (0 for none), and sets the trial's `timed_out` and `wall_ns`. Then it
 * kills what is left of the process group, so that it doesn't slow the next trial. */
void runner_finish(struct runner *runner, pid_t pid, uint64_t start_ns, uint64_t limit_ns,
                   struct trial *trial);

/* Adds its CPU time and memory to the trial's, and returns its wait status. */
int runner_reap(const struct runner *runner, pid_t pid, struct trial *trial);

/* Empties a stream's file, and returns the end of its text for the caller to free. */
char *output_take(int fd);

/* The text, and in brackets the output's last line if it has one. */
const char *text_with_last_line(const char *text, const char *output);

/* server.c: One trial of a server. */

/* Whether --ready succeeds now, with no server of ours. */
bool server_seems_ready(struct runner *runner);

/* Takes a server that has just been started through the load, and stops and reaps it in any case.
 */
void server_measure(struct runner *runner, pid_t pid, struct trial *trial);

/* trial.c: Runs the command or the server once, and measures it. */

/* Both return false if the runner has stopped. */
bool trial_time(struct runner *runner, char **environment, struct trial *trial);
bool trial_trace(struct runner *runner, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis);

/* experiment.c: The steps of `heapjam tune`: trace the command, time every candidate, and time the
 * fastest again.
 *
 * The fastest of many candidates may just have been lucky, so the significance test uses only the
 * new runs. The risk of a false gain then does not grow with the number of candidates. */

/* How far the runs are, for stderr: a bar on a terminal, and elsewhere a line for each stage. */
struct progress {
    unsigned started, total;
    uint64_t start_ns;
    const char *stage;
    unsigned width; /* of the line on the screen */
};

enum conclusion {
    CONCLUSION_UNFINISHED,
    CONCLUSION_NO_CONTENTION,
    CONCLUSION_NO_GAIN,
    CONCLUSION_GAIN,
};

struct experiment {
    struct runner runner;
    unsigned runs;
    bool keeps_arguments; /* in its result */
    bool tries_all;       /* even if the traced run shows nothing worth curing */
    struct progress progress;

    GPtrArray *candidates; /* the first is the baseline */
    struct candidate *baseline;
    int wait_status; /* the first run's, which every later run must match */

    struct candidate *finalist;
    const struct candidate *too_large; /* a faster one that it was picked over for its memory */
    struct timings final_baseline, final_candidate;
    double p_value;
    unsigned runs_to_settle; /* the --runs that would probably confirm a doubtful gain, or 0 */
    enum conclusion conclusion;
};

/* Set `runs` and open `runner` first. If the runner stops early, the results so far are kept. */
void experiment_run(struct experiment *experiment);

/* By what share of the baseline's figure the finalist's was better, in the confirming runs. */
double experiment_gain(const struct experiment *experiment);

static inline bool experiment_has_pattern(const struct experiment *experiment)
{
    return experiment->runner.load && experiment->runner.load->pattern;
}

static inline bool experiment_maximizes(const struct experiment *experiment)
{
    return experiment->runner.load && experiment->runner.load->maximizes;
}

/* result.c: An experiment's result, as text and as the JSON of docs/json-report.md. */

void experiment_write_text(FILE *out, const struct experiment *experiment);
void experiment_write_json(FILE *out, const struct experiment *experiment);

#endif
