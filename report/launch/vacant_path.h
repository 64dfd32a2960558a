/* Chooses the path of a log or a saved capture, by the same rules as the library. */
#ifndef REPORT_LAUNCH_VACANT_PATH_H
#define REPORT_LAUNCH_VACANT_PATH_H

#include <sys/types.h>

/* Expands a valid pattern. If that file is a running process's capture, a link or another user's,
 * ".PID" and then ".N" are put before the extension. The caller frees the result. */
char *vacant_path(const char *pattern, pid_t pid, const char *program);

#endif
