/* Stands between the user and the command, and tries not to be noticed. */
#ifndef REPORT_LAUNCH_SUPERVISE_H
#define REPORT_LAUNCH_SUPERVISE_H

#include "report/launch/trace.h"

struct outcome {
    int wait_status;
    bool descendants_live;
};

/* Call it before anything is made that a signal must not leave behind. As signals_take(). */
int supervise_prepare(void);

/* Runs the traced command to its end, and with `wait_for_all` its descendants too, or until a
 * signal arrives for them. Returns 0, or the exit status for a command that did not start. */
int supervise(struct trace *trace, int signal_fd, bool wait_for_all, struct outcome *outcome);

/* Lets SIGINT and SIGTERM end a report that is slow in the making, and leaves its captures. */
void supervise_allow_abort(const struct trace *trace);

#endif
