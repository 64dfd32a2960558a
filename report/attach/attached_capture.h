/* The capture of an attachment, by its descriptor. heapjam adds what the target can't know. Those
 * that write print a message if they fail. */
#ifndef REPORT_ATTACH_ATTACHED_CAPTURE_H
#define REPORT_ATTACH_ATTACHED_CAPTURE_H

#include "report/attach/target.h"
#include "report/load/compact_capture.h"

/* Clear `compact` in any case. */
bool attached_capture_read(int capture, struct compact_capture *compact);

/* A perf map is the process's own if it was written at any time since that started. */
void attached_capture_note_age(int capture, pid_t pid);

/* Completes the capture of a process that has gone. It may have another clock than ours. */
void attached_capture_note_end(int capture, int pidfd, uint64_t elapsed_ns);

/* Saves a compact copy under a valid pattern for its path. */
bool attached_capture_keep(int capture, const struct target *target, const char *pattern);

#endif
