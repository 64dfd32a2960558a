/* The helper is a short-lived process that shares the host's memory but not its descriptors or
 * signal actions. It stops the host's other threads, opens the log, and runs `heapjam`.
 *
 * The host can't run `heapjam` itself, because a child that execs sends SIGCHLD and can be reaped
 * by wait(). The helper never execs, so the host sees nothing. */
#ifndef EXIT_HELPER_H
#define EXIT_HELPER_H

#include "preload/base/os.h"

/* The longest that an ending is delayed. */
#define ENDING_LIMIT_NS (12 * SECOND)

struct report_job {
    uint64_t start_ns; /* when the ending began, on the monotonic clock */
    bool is_last_act;  /* the process dies next, so its other threads must not run any more */
    bool compacts;     /* the capture's file as well */
};

/* Writes the summary and the log. One thread at a time, with signals blocked. */
void helper_run(struct report_job job);

#endif
