/* The steps of `heapjam tune`: trace the command, time every candidate, and time the fastest again.
 *
 * The fastest of many candidates may just have been lucky, so the significance test uses only the
 * new runs. The risk of a false gain then does not grow with the number of candidates. */
#ifndef REPORT_TUNE_EXPERIMENT_H
#define REPORT_TUNE_EXPERIMENT_H

#include "report/tune/candidates.h"
#include "report/tune/progress.h"
#include "report/tune/trial.h"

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
    struct series final_baseline_ns, final_candidate_ns;
    double p_value;
    enum conclusion conclusion;
};

/* Set `runs` and open `runner` first. If the runner stops early, the results so far are kept. */
void experiment_run(struct experiment *experiment);

/* The --runs that would probably confirm a finalist whose gain may be chance, or else 0. */
unsigned experiment_runs_to_settle(const struct experiment *experiment);

/* The share of the wall time that the finalist saved in the confirming runs. */
double experiment_gain(const struct experiment *experiment);

#endif
