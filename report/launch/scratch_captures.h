/* The captures in a trace's scratch folder. Another user may have made them, so no link is
 * followed. */
#ifndef REPORT_LAUNCH_SCRATCH_CAPTURES_H
#define REPORT_LAUNCH_SCRATCH_CAPTURES_H

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The last comma separates the program's name from the number that the library adds if the file
 * exists. */
#define SCRATCH_CAPTURE_PATTERN "%p,%e,.capture"

struct capture_owner {
    pid_t pid; /* 0 if the name is not a capture's */
    char program[NAME_MAX + 1];
};

struct capture_owner scratch_capture_owner(const char *name);

/* The names of the folder's captures, by pid. */
GPtrArray *scratch_capture_list(const char *folder);

/* Opens a regular file that has only one hard link, or returns -1 with errno set. */
int scratch_capture_open(const char *path, int access_mode);

/* The capture of a killed process only shows that it lived until its last wait. This records that
 * it lived until `died_ns`, by CLOCK_MONOTONIC. Other captures are left alone. */
void scratch_capture_record_end(const char *path, uint64_t died_ns);

/* Replaces `target` atomically. The capture of a running process is skipped, without an error. */
bool scratch_capture_copy(const char *source, const char *target, GError **error);

#endif
