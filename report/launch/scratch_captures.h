/* The files in a trace's folder of captures. Another user may have made them, so no link is
 * followed. */
#ifndef REPORT_LAUNCH_SCRATCH_CAPTURES_H
#define REPORT_LAUNCH_SCRATCH_CAPTURES_H

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* For the captures that processes record in. The last comma separates the program's name from the
 * number that the library adds if the file exists. */
#define SCRATCH_CAPTURE_PATTERN "%p,%e,.capture"

struct capture_owner {
    pid_t pid; /* 0 if the name is not of that pattern */
    char program[NAME_MAX + 1];
};

struct capture_owner scratch_capture_owner(const char *name);

/* The names of that pattern in the folder, by pid. */
GPtrArray *scratch_capture_list(const char *folder);

/* Opens a regular file that has only one hard link for reading, or returns -1 with errno set. */
int scratch_capture_open(const char *folder, const char *name);

/* For a capture that this version of the library made. */
bool scratch_capture_has_ending(int fd);

void scratch_capture_remove(const char *folder, const char *name);

#endif
