/* What a trace has of its processes that have ended: a compact capture of each, in the scratch
 * folder. When those take too much room, a child process merges them into one JSON report there,
 * since putting names to stacks can take seconds and much memory. So the folder has the whole run,
 * for `heapjam report` to read, even if this process is killed. */
#ifndef REPORT_LAUNCH_ENDED_CAPTURES_H
#define REPORT_LAUNCH_ENDED_CAPTURES_H

#include <sys/types.h>

#include "report/launch/scratch.h"
#include "report/load/compact_capture.h"

struct ended_captures {
    struct scratch *scratch;
    bool use_debuginfod;
    unsigned count;        /* ever added */
    unsigned unseen;       /* those of them whose allocator's waits can't be seen */
    unsigned merged_count; /* the first so many are in the JSON report */
    uint64_t merged_bytes, unmerged_bytes;

    pid_t merger; /* the child, or 0 */
    unsigned merging_count;
    uint64_t merging_bytes; /* that it is to replace, or that the last one failed to */
};

/* Returns false if it could not be written. */
bool ended_captures_add(struct ended_captures *ended, const struct compact_capture *compact);

/* Reaps a merger that has ended, and starts one if that is due. SIGCHLD says when to call it. */
void ended_captures_merge(struct ended_captures *ended);

/* Kills and reaps the merger, if there is one. Nothing is lost but its work. */
void ended_captures_stop_merging(struct ended_captures *ended);

/* The names of the files in the folder of captures, which have each of the processes once. */
GPtrArray *ended_captures_list(const struct ended_captures *ended);

#endif
