/* A host notes its CPU time, page faults and peak size only when it records something, so those in
 * a live capture may be days old. This brings them up to date from the kernel. */
#ifndef REPORT_LOAD_LIVE_USAGE_H
#define REPORT_LOAD_LIVE_USAGE_H

#include <stdbool.h>
#include <sys/types.h>

#include "collector/capture.h"

struct process_usage {
    uint64_t cpu_ns, system_ns, minor_faults, peak_resident_bytes;
    uint32_t threads;
};

/* `thread` is one of the process's that has not ended. */
bool process_usage_read(struct process_usage *usage, pid_t pid, pid_t thread);

/* `process` is a copy from the capture at `fd`, made at the monotonic time `now_ns`. It stays as it
 * is, unless a process that we may inspect has that very file mapped and that pid. */
void live_usage_refresh(struct capture_process *process, int fd, uint64_t now_ns);

#endif
