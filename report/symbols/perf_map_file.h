/* Finds a process's perf map: /tmp/perf-PID.map, in which a runtime lists the code that it has
 * generated. Anyone may write to /tmp, and the files outlast their processes, so one is used only
 * if it is a regular file of the process's user, and was written while the process ran. */
#ifndef REPORT_SYMBOLS_PERF_MAP_FILE_H
#define REPORT_SYMBOLS_PERF_MAP_FILE_H

#include "collector/capture.h"
#include "report/symbols/options.h"

struct perf_map_file {
    int fd;              /* for the caller to close; or negative */
    const char *path;    /* as the user would name it; NULL if there is no such file */
    const char *refusal; /* why it is not used, as in "is not a regular file" */
};

/* `duration_ns` is how long the process is known to have run since its capture began. A copy in one
 * of the debug folders comes first. That may also be the reader's own file, and of any later time.
 */
struct perf_map_file perf_map_file_open(const struct capture_process *process, uint64_t duration_ns,
                                        const struct symbolizer_options *options);

/* Call this now and then on the capture of a running process. If that has a /tmp of its own, and
 * has or will have a map there, the folder is kept open, so that the map outlasts the container. */
void perf_map_file_watch(int capture_fd);

#endif
