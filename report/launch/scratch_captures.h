/* The files in a trace's folder. Another user may have made them, so no link is followed. */
#ifndef REPORT_LAUNCH_SCRATCH_CAPTURES_H
#define REPORT_LAUNCH_SCRATCH_CAPTURES_H

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The last comma keeps the program apart from what the library adds to a name that is taken. */
#define SCRATCH_CAPTURE_PATTERN "%p,%e,.capture"

struct capture_owner {
    pid_t pid; /* 0 if the name is not a capture's */
    char program[NAME_MAX + 1];
};

struct capture_owner scratch_capture_owner(const char *name);

/* The names of the folder's captures, by pid. */
GPtrArray *scratch_capture_list(const char *folder);

/* Opens a plain file with no other name, or returns -1 with errno set. */
int scratch_capture_open(const char *path, int access_mode);

/* A killed process last wrote down the time at its last wait. If this capture is of one, it now
 * says that the process lived until `died_ns`, by CLOCK_MONOTONIC. */
void scratch_capture_note_death(const char *path, uint64_t died_ns);

/* Replaces `target` in one step. A live capture is not copied, and that is no error. */
bool scratch_capture_copy(const char *source, const char *target, GError **error);

#endif
