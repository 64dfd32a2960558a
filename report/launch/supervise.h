/* Runs the traced command, forwards signals to it, and waits for it and its descendants. */
#ifndef REPORT_LAUNCH_SUPERVISE_H
#define REPORT_LAUNCH_SUPERVISE_H

#include "report/launch/trace.h"

struct command_outcome {
    int wait_status;
    bool descendants_running;
};

/* Blocks the signals to forward, and returns as signals_block() does. Call it before creating any
 * file that must be cleaned up. */
int supervise_prepare(void);

/* Waits until the command ends. With `wait_for_all` it then waits for the descendants too, until
 * they end or a signal such as SIGINT arrives. Returns 0, or the exit status if it could not
 * start. */
int supervise(struct trace *trace, int signal_fd, bool wait_for_all,
              struct command_outcome *outcome);

/* Lets SIGINT and SIGTERM interrupt a report that takes long to make. The captures are then
 * kept. */
void supervise_allow_interrupt(const struct trace *trace);

#endif
