/* A host notes its CPU time, page faults and peak size only when it records something, so those in
 * a live capture may be days old. This brings them up to date from the kernel. */
#ifndef REPORT_LOAD_LIVE_USAGE_H
#define REPORT_LOAD_LIVE_USAGE_H

#include "collector/capture.h"

/* `process` is a copy from the capture at `fd`, made at the monotonic time `now_ns`. It stays as it
 * is, unless a process that we may inspect has that very file mapped and that pid. */
void live_usage_refresh(struct capture_process *process, int fd, uint64_t now_ns);

#endif
