/* Watches the captures that a trace's processes record in. When a process has ended, its capture is
 * completed with its ending, handed to kept_captures and ended_captures, and removed.
 *
 * A capture's lock says whether its process lives. Events from inotify and from pidfds only say
 * when to look, and the folder is also scanned at intervals, so it works without them. */
#ifndef REPORT_LAUNCH_LIVE_CAPTURES_H
#define REPORT_LAUNCH_LIVE_CAPTURES_H

#include "report/launch/ended_captures.h"
#include "report/launch/kept_captures.h"

struct live_captures {
    struct scratch *scratch;
    struct kept_captures *kept;
    struct ended_captures *ended;
    unsigned count; /* ever found */

    int event_fd;        /* to poll; -1 if there is none */
    int inotify_fd;      /* likewise */
    GHashTable *by_name; /* struct live_capture */
    GQueue to_check;
    uint64_t next_scan_ns;
    bool has_left_empty_file;
};

void live_captures_init(struct live_captures *live, struct scratch *scratch,
                        struct kept_captures *kept, struct ended_captures *ended);
void live_captures_clear(struct live_captures *live);

/* How long the caller may wait for `event_fd` before it calls live_captures_work(). */
int live_captures_timeout_ms(const struct live_captures *live);

/* Does some milliseconds of what there is to do. */
void live_captures_work(struct live_captures *live);

/* For a child that has ended, best before it is reaped. */
void live_captures_note_status(struct live_captures *live, pid_t pid, int wait_status,
                               bool is_command);

/* Takes the capture of every process that has ended, with what is known of its ending by now. Those
 * that are running, and those that can't be read, stay in the folder. */
void live_captures_finish(struct live_captures *live);

#endif
