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

/* How long its capture had been going at a recent time on our own monotonic clock. */
uint64_t host_process_age_ns(const struct capture_process *process, uint64_t monotonic_ns);

/* A process has a pid in each namespace that it is in. This is the one that it knows, given the one
 * here and its `status` file. */
uint64_t host_process_own_pid(pid_t pid, const char *status);

#endif
