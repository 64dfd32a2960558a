/* The capture of an attachment: the library's table, if it ever began one, and what heapjam has
 * seen from outside. */
#ifndef REPORT_ATTACH_ATTACHED_CAPTURE_H
#define REPORT_ATTACH_ATTACHED_CAPTURE_H

#include "report/attach/attachment.h"
#include "report/load/compact_capture.h"

/* The table as it is now. Clear `compact` in any case. */
bool attached_capture_peek(const struct attachment *attachment, struct compact_capture *compact);

/* After attachment_end(). `pidfd` is the target's, or -1. Clear `compact` in any case. */
bool attached_capture_make(const struct attachment *attachment, int pidfd,
                           struct compact_capture *compact, GError **error);

/* Saves it under a valid pattern for its path. Returns false after printing why it can't. */
bool attached_capture_keep(const struct compact_capture *compact, const struct target *target,
                           const char *pattern);

#endif
