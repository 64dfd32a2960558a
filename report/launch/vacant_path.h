/* Chooses the path of a log or a kept capture, by the same rules as the library. */
#ifndef REPORT_LAUNCH_VACANT_PATH_H
#define REPORT_LAUNCH_VACANT_PATH_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct path_request {
    const char *pattern; /* a valid one */
    pid_t pid;
    const char *program;
    bool is_capture;   /* a log replaces no capture */
    GHashTable *taken; /* a set of paths to pass over, or NULL */
};

/* Expands the pattern. Unless that file is absent, empty or an old one of heapjam's, ".PID" and
 * then ".N" are put before the extension. If that was to spare another program's file, `notice`
 * (which may be NULL) gets an interned line that says so. The caller frees the result. */
char *vacant_path(const struct path_request *request, const char **notice);

/* Removes the regular file at a path from vacant_path(), if there is one. A capture without an
 * ending is renamed instead. Returns false, with errno set, if the file is still there. */
bool vacant_path_clear(const char *path);

#endif
