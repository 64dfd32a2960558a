/* Runs the command once, out of sight, and measures it. */
#ifndef REPORT_TUNE_TRIAL_H
#define REPORT_TUNE_TRIAL_H

#include "report/tune/diagnosis.h"

/* What all trials share. */
struct bench {
    char **command;
    uint64_t timeout_ns; /* 0 for none */
    int signal_fd;
    int streams[3];
    off_t input_start; /* where a file on stdin is read from, each time; else -1 */

    /* Once either is set, no more can be run. */
    int interruption; /* a signal's number */
    int failure;      /* an exit status; the cause has been printed */
};

struct trial {
    bool overran;
    int wait_status;
    uint64_t wall_ns, cpu_ns, peak_bytes;
    const char *last_words; /* the last line on its stderr, or NULL */
};

/* Returns false after printing why. */
bool bench_open(struct bench *bench, char **command);

/* Both return false if the bench has stopped. Whatever is left of the command's process group is
 * ended, so that it does not weigh on the next trial. */
bool trial_time(struct bench *bench, char **environment, struct trial *trial);
bool trial_trace(struct bench *bench, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis);

#endif
