/* Runs the command once with its output hidden, and measures it. */
#ifndef REPORT_TUNE_TRIAL_H
#define REPORT_TUNE_TRIAL_H

#include "report/tune/diagnosis.h"

/* The command and the state that all of its runs share. */
struct runner {
    char **command;
    uint64_t timeout_ns; /* 0 for none */
    int signal_fd;
    int streams[3];
    off_t input_start; /* where a file on stdin is read from, each time; else -1 */

    /* Once either is set, no more can be run. */
    int stop_signal;    /* a signal's number */
    int failure_status; /* an exit status; the cause has been printed */
};

struct trial {
    bool timed_out;
    int wait_status;
    uint64_t wall_ns, cpu_ns, peak_bytes;
    const char *last_error_line; /* the last line on its stderr, or NULL */
};

/* Returns false after printing why. */
bool runner_open(struct runner *runner, char **command);

/* Both return false if the runner has stopped. Processes left in the command's process group are
 * killed, so that they don't slow the next trial. */
bool trial_time(struct runner *runner, char **environment, struct trial *trial);
bool trial_trace(struct runner *runner, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis);

#endif
