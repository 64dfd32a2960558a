/* The helper is a short-lived process that shares the host's memory but not its descriptors or
 * signal actions. It opens the log, starts `heapjam`, and hands it the table.
 *
 * It stands between the two because a child that execs sends SIGCHLD and can be reaped by wait().
 * The helper never execs, so the host sees nothing. It also keeps the table alive when the host
 * dies first. */
#ifndef PRELOAD_EXIT_HELPER_H
#define PRELOAD_EXIT_HELPER_H

#include "collector/capture.h"
#include "preload/base/os.h"

/* The longest that the host is held. */
#define HELPER_LIMIT_NS (12 * SECOND)

/* Waits for the report, unless a signal is the ending. One thread at a time, signals blocked. */
void helper_run(enum ending ending);

#endif
