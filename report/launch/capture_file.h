/* The files in a trace's folder. Another user may have made them, so no link is followed. */
#ifndef REPORT_LAUNCH_CAPTURE_FILE_H
#define REPORT_LAUNCH_CAPTURE_FILE_H

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The last comma keeps the program apart from what the library adds to a name that is taken. */
#define CAPTURE_FILE_PATTERN "%p,%e,.capture"

struct capture_owner {
    pid_t pid; /* 0 if the name is not a capture's */
    char program[NAME_MAX + 1];
};

struct capture_owner capture_file_owner(const char *name);

/* The names of the folder's captures, by pid. */
GPtrArray *capture_file_list(const char *folder);

/* Opens a plain file with no other name, or returns -1 with errno set. */
int capture_file_open(const char *path, int access_mode);

/* A killed process last wrote down the time at its last wait. If this capture is of one, it now
 * says that the process lived until `died_ns`, by CLOCK_MONOTONIC. */
void capture_file_note_death(const char *path, uint64_t died_ns);

/* Replaces `target` in one step. A live capture is not copied, and that is no error. */
bool capture_file_copy(const char *source, const char *target, GError **error);

#endif
