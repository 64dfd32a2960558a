/* The plan of `heapjam tune`: trace, screen the candidates, and confirm the best with fresh runs.
 *
 * The fastest of many is partly the luckiest, so the runs that picked it can't also prove it. Only
 * the fresh ones are tested, and so the risk of a false gain is the same for any number of them. */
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
    struct bench bench;
    unsigned runs;
    struct progress progress;

    GPtrArray *candidates; /* the first is the baseline */
    struct candidate *baseline;
    int wait_status; /* that every run must have */

    struct candidate *finalist;
    struct series final_baseline_ns, final_candidate_ns;
    double luck;
    enum conclusion conclusion;
};

/* Takes an experiment with an open bench and its number of runs. If the bench stops, what is known
 * until then stays in the experiment. */
void experiment_run(struct experiment *experiment);

/* The share of the wall time that the finalist saved in the fresh runs. */
double experiment_gain(const struct experiment *experiment);

#endif
