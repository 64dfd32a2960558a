/* Reports of a window of time: the next seconds of a live capture, or the time between two files.
 */
#ifndef REPORT_LOAD_WINDOW_H
#define REPORT_LOAD_WINDOW_H

#include "report/load/follower.h"

#define WINDOW_MIN_SECONDS 0.001
#define WINDOW_MAX_SECONDS (366 * 86400.0)

/* As follower_open(), but a file that is not live is an error, and SIGINT and SIGTERM are caught.
 */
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
