/* heapjam's side of an attachment: getting the library into a target, and its hooks out again. */
#ifndef REPORT_ATTACH_ATTACHMENT_H
#define REPORT_ATTACH_ATTACHMENT_H

#include "collector/capture.h"
#include "report/attach/sleepers.h"
#include "report/attach/triggers.h"
#include "report/load/live_usage.h"

struct attachment_options {
    unsigned depth, unwind;
    bool exact, arguments, despite_seccomp;
};

struct attachment {
    struct target *target;
    GArray *modules; /* struct host_module, as they were at first */
    struct image image;
    struct triggers triggers;
    struct sleepers sleepers;

    struct attach_data data; /* copies of the target's, as of the last step */
    struct attach_request request;
    struct attach_reply reply;
    unsigned armed;                /* the sets of triggers */
    unsigned visits;               /* that were answered */
    uint64_t armed_ns, sampled_ns; /* when those were, and the usage */

    int table;                       /* its file, which outlives the target; or -1 */
    struct capture_process *process; /* mapped from that */
    int failure;                     /* an errno of ours or of the stub's */
    uint64_t start_ns, end_ns;       /* of the time that is covered */
    struct process_usage first_usage, usage;
    bool despite_seccomp;
    bool began_late; /* the time before that is left out, as the target was busy in it */
    bool has_ended;  /* the target has, or has executed another program */
};

/* Returns true once the target's next allocator call will be recorded. Call attachment_close() in
 * any case. */
bool attachment_begin(struct attachment *attachment, struct target *target,
                      const struct attachment_options *options, GError **error);

/* Answers the target's threads. Returns the milliseconds until the next call is due, or -1 if the
 * target has ended or can't record. */
int attachment_step(struct attachment *attachment);

/* Takes the hooks out. Returns false if the target could not record. */
bool attachment_end(struct attachment *attachment, GError **error);

/* Whether the library has begun to record, and whether it has seen the end as well. */
bool attachment_has_begun(const struct attachment *attachment);
bool attachment_was_ended_by_library(const struct attachment *attachment);

/* Whether it has used next to no CPU time since the start. */
bool attachment_was_idle(const struct attachment *attachment);

void attachment_close(struct attachment *attachment);

#endif
