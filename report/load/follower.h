/* Follows a live capture: reads it again and again, and gives the window between two readings. */
#ifndef REPORT_LOAD_FOLLOWER_H
#define REPORT_LOAD_FOLLOWER_H

#include <signal.h>

#include "report/load/input_reader.h"

enum follow_end {
    FOLLOW_GOES_ON,
    FOLLOW_INTERRUPTED,
    FOLLOW_HOST_ENDED,
    FOLLOW_HOST_EXECUTED,
    FOLLOW_FILE_REMOVED,
    FOLLOW_FILE_REPLACED,
};

struct follower {
    /* Snapshots without findings. `earlier` is NULL until the second reading, and again if the last
     * one found nothing of the host left to read. */
    struct report *earlier, *latest;
    enum follow_end end;

    const char *path;
    struct input_reader *reader;
    int fd;                /* stays with the host's file, whatever becomes of its name */
    int64_t first_us;      /* the monotonic time of the first reading */
    int64_t latest_us;     /* and of the latest */
    int64_t alive_us;      /* when the host was last seen to live */
    GArray *marks, *steps; /* for a finer timeline: since the latest reading, and before it */
    bool blocks_signals;
    sigset_t old_mask;
};

/* Takes the first reading. If the file is not live, that is the last too. Close it in any case. */
bool follower_open(struct follower *follower, struct input_reader *reader, const char *path,
                   GError **error);
void follower_close(struct follower *follower);

/* From now until it is closed, SIGINT and SIGTERM only make follower_wait() end the following. */
void follower_catch_signals(struct follower *follower);

/* Sleeps until a whole number of intervals has passed since the first reading, or until there is an
 * end. Follow it with follower_read() in either case. */
void follower_wait(struct follower *follower, int64_t interval_us);

/* Takes the next reading, which is the last if `end` is set afterwards. */
bool follower_read(struct follower *follower, GError **error);

/* A new report of the time between the last two readings. It needs `earlier`, and loads nothing. */
struct report *follower_window(const struct follower *follower);

/* Why the following has ended, as a phrase such as "the process ended". */
const char *follower_end_text(const struct follower *follower);

#endif
