/* Finds a capture's process in /proc while it lives. In a container it knows itself by another pid,
 * and perhaps by another user id, than it has here. */
#ifndef REPORT_SYMBOLS_HOST_PROCESS_H
#define REPORT_SYMBOLS_HOST_PROCESS_H

#include <sys/types.h>

#include "collector/capture.h"

/* All as this process sees it. */
struct host_process {
    pid_t pid; /* 0 if it has ended, is on another machine, or may not be examined */
    uid_t user;
    uint64_t start_realtime_ns; /* up to a clock tick too early */
};

/* Looks at `likely_pid` first, unless that is 0. */
struct host_process host_process_find(const struct capture_process *process, pid_t likely_pid);

#endif
