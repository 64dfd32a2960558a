/* heapjam's side of an attachment: getting the library into a target, and telling it to stop. */
#ifndef REPORT_ATTACH_ATTACHMENT_H
#define REPORT_ATTACH_ATTACHMENT_H

#include "collector/common/attach.h"
#include "report/attach/target.h"

struct attachment_options {
    unsigned depth, unwind;
    bool exact;
};

struct attachment {
    struct target *target;
    struct attach_control *control; /* NULL until the target has made it */
    int capture;                    /* it outlives the target */
};

/* Returns true once the target is recording. Call attachment_close() in any case. */
bool attachment_begin(struct attachment *attachment, struct target *target,
                      const struct attachment_options *options, GError **error);

/* False once the target has ended, or executed another program. */
bool attachment_is_recording(const struct attachment *attachment);

/* Has the hooks taken out. Returns false if that is not done within a few seconds: it will be. */
bool attachment_end(struct attachment *attachment);

void attachment_close(struct attachment *attachment);

#endif
