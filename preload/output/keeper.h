/* The keeper is a short-lived process that shares the host's memory but not its descriptors or
 * signal actions. It opens the log, starts `heapjam`, and hands it the table.
 *
 * It stands between the two because a child that execs sends SIGCHLD and can be reaped by wait().
 * The keeper never execs, so the host sees nothing. It also keeps the table alive when the host
 * dies first. */
#ifndef PRELOAD_OUTPUT_KEEPER_H
#define PRELOAD_OUTPUT_KEEPER_H

#include "collector/capture.h"
#include "preload/loader/object.h"
#include "preload/os.h"

/* The longest that `heapjam` may take, and the longest that the host is held in all. */
#define REPORTER_LIMIT_NS (10 * SECOND)
#define KEEPER_LIMIT_NS (12 * SECOND)

/* Notes where the library is, which is how `heapjam` is found. */
void keeper_prepare(const struct object *heapjam);

/* Waits for the report, unless a signal is the ending. One thread at a time, signals blocked. */
void keeper_run(enum ending ending);

#endif
