/* From a capture or a JSON file to a report. */
#ifndef REPORT_LOAD_LOAD_H
#define REPORT_LOAD_LOAD_H

#include <glib.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

#include "report/symbols/symbols.h"
#include "report/system/system.h"

static inline bool bytes_are_zero(const char *bytes, size_t size)
{
    return !size || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* file_bytes.c: The content of an input in memory. The holes of a sparse file cost neither time nor
 * memory. */

enum {
    INPUT_GIB_MAX = 1
};

struct file_bytes {
    char *bytes;
    size_t size, capacity;
    GArray *extents; /* of a large file: the struct range of each part that is not a hole */
};

/* Reads a file or a pipe from front to back, and leaves it open. Stops early if the input is
 * neither a capture nor JSON, such as /dev/zero. It expands gzip, and the limit is on the result.
 * Returns 0 or -errno: ENODATA for a truncated gzip file, and EBADMSG for a damaged one. Clear
 * `file` in any case. */
int file_bytes_read(struct file_bytes *file, int fd);
void file_bytes_clear(struct file_bytes *file);

/* The offset that follows the last nonzero byte from `start` up to `end`; `start` if none is. */
size_t file_bytes_used_end(const struct file_bytes *file, size_t start, size_t end);

/* compact_capture.c: A checked copy of a capture, in today's version and without its
 * unused items. */

struct compact_capture {
    char *bytes; /* as a file would have them */
    size_t size;
    struct capture capture;          /* points into the bytes */
    struct capture_process *process; /* likewise, for a caller that knows how it ended */
};

/* Returns NULL, or what is wrong as a phrase to follow the file's name. Clear it in any case. */
const char *compact_capture_make(struct compact_capture *compact, const struct file_bytes *file);
void compact_capture_clear(struct compact_capture *compact);

/* The first writes to an empty file. The second replaces `path`, and follows no link there. Pages
 * of zeros become holes. Each returns the bytes that the file takes, or -1 with errno set. */
int64_t compact_capture_write(const struct compact_capture *compact, int fd);
int64_t compact_capture_save(const struct compact_capture *compact, const char *path);

/* from_capture.c: Turns an opened capture into a report. */

/* Whether none of the waits of the allocators that the process uses can be seen. */
bool capture_sees_no_waits(const struct capture *capture);

/* Returns a ranked report without findings, which does not point into the capture. `live_at_ns` is
 * the monotonic time of the copy if its process was still running then, and otherwise 0. */
struct report *report_of_capture(const struct capture *capture, uint64_t live_at_ns,
                                 struct symbolizer *symbolizer);

/* load.c: Loads a capture or a JSON report, telling them apart by their content. The report is
 * ranked, and an error starts with the file's name. The capture of a running process gives a
 * snapshot. */

/* Reads a file or a pipe to its end, and leaves it open. `name` is for messages. */
struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error);

/* Whether the file is locked, as a capture is for as long as its process lives. */
bool capture_is_live(int fd);

/* Reads a subcommand's input files. It uses debuginfod if DEBUGINFOD_URLS is set, and shows a line
 * of progress if stderr is a terminal and reading the symbols takes long. */

struct input_reader;

/* Of `places`, which may be NULL, only `sysroot` and `debug_dirs` are used. */
struct input_reader *input_reader_new(const struct symbolizer_options *places);
void input_reader_free(struct input_reader *reader);

/* "-" is standard input. The line of progress is gone when it returns. */
struct report *input_reader_load(struct input_reader *reader, const char *path, GError **error);

/* A file that is read again and again should get no findings, whose sentences stay interned. */
struct report *input_reader_load_fd(struct input_reader *reader, int fd, const char *name,
                                    bool with_findings, GError **error);

/* Opens a file for reading, or returns -1. */
int input_open(const char *path, int flags, GError **error);

/* Turns the line of progress off, for a caller that draws on the terminal itself. */
void input_reader_hide_progress(struct input_reader *reader);

/* inputs.c: Merges a command's input files so that no wait counts twice. */

/* `paths` is ended by NULL. A file is left out, with a remark, if the others have all that it has,
 * as a later snapshot of its process does. The windows of one process are joined. A file that can't
 * be read fails the whole, since a merge without it would look complete. Rank the result. */
struct report *inputs_merge(struct input_reader *reader, char **paths, GError **error);

/* window.c: Follows a live capture: reads it again and again, and gives the window between two
 * readings. */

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

/* Sleeps until a whole number of intervals has passed since the first reading, or until there is an
 * end. Follow it with follower_read() in either case. */
void follower_wait(struct follower *follower, int64_t interval_us);

/* Takes the next reading, which is the last if `end` is set afterwards. */
bool follower_read(struct follower *follower, GError **error);

/* A new report of the time between the last two readings. It needs `earlier`, and loads nothing. */
struct report *follower_window(const struct follower *follower);

/* Why the following has ended, as a phrase such as "the process ended". */
const char *follower_end_text(const struct follower *follower);

/* Reports of a window of time: the next seconds of a live capture, or the time between
 * two files. */

#define WINDOW_MIN_SECONDS 0.001
#define WINDOW_MAX_SECONDS (366 * 86400.0)

/* As follower_open(), but a file that is not live is an error, and SIGINT and SIGTERM
 * are caught. */
bool window_follow(struct follower *follower, struct input_reader *reader, const char *path,
                   GError **error);

/* Waits, and returns the ranked report of the next `seconds` of a live capture, with its findings.
 * With 0 seconds there is no limit. SIGINT or SIGTERM ends the window early, and is used up; no
 * other thread may have them unblocked. So does the end of the host or of its file: then
 * `cut_short`, unless it is NULL, gets a sentence that says so, which is among the report's remarks
 * too. */
struct report *window_of_next(struct input_reader *reader, const char *path, double seconds,
                              const char **cut_short, GError **error);

/* Loads two snapshots of one process, and returns the report of the time between them. */
struct report *window_between_files(struct input_reader *reader, const char *earlier_path,
                                    const char *later_path, GError **error);

#endif
