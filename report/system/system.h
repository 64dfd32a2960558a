/* Other processes and their files, as the kernel shows them. */
#ifndef REPORT_SYSTEM_SYSTEM_H
#define REPORT_SYSTEM_SYSTEM_H

#include <glib.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "collector/capture.h"
#include "collector/layout.h"

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t monotonic_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

/* proc.c: The text files of /proc. */

/* The content of /proc/PID/NAME, or "" if it can't be read. The caller frees it. */
char *proc_read(pid_t pid, const char *name);

/* What follows this many words of a line: its end, if it has fewer. */
const char *proc_field(const char *line, unsigned index);
uint64_t proc_number(const char *line, unsigned index);

/* What follows a label in a `status` file, and the first number there: "" or 0 if it is absent. */
const char *status_field(const char *status, const char *label);
uint64_t status_number(const char *status, const char *label);

/* What follows the program's name in a `stat` file, starting with the state; or "". */
const char *stat_fields(const char *stat);

/* Finds a capture's process in /proc while it lives. In a container it knows itself by another pid,
 * and perhaps by another user id, than it has here. */

/* All as this process sees it. */
struct host_process {
    pid_t pid; /* 0 if it has ended, is on another machine, or may not be examined */
    uid_t user;
    uint64_t start_realtime_ns; /* up to a clock tick too early */
};

/* Looks at `likely_pid` first, unless that is 0. */
struct host_process host_process_find(const struct capture_process *process, pid_t likely_pid);

/* How long its capture had been going at a recent time on our own monotonic clock. */
uint64_t host_process_age_ns(const struct capture_process *process, uint64_t monotonic_ns);

/* A process has a pid in each namespace that it is in. This is the one that it knows, given the one
 * here and its `status` file. */
uint64_t host_process_own_pid(pid_t pid, const char *status);

/* live_bytes.c: Reads parts of a capture that its process may be changing. One copy proves nothing:
 * the kernel takes its bytes in any order, and the process may run between any two of them. */

/* Reads until two copies in a row agree, or a few times. Returns false if it can't be read. */
bool live_bytes_read(int fd, void *bytes, size_t size, off_t offset);

/* For the capture of a library of this build. */
static inline bool live_bytes_read_process(int fd, struct capture_process *process)
{
    return live_bytes_read(fd, process, sizeof *process, offsetof(struct capture_table, process));
}

/* root.c: Opens files as a process with another root folder sees them, such as one in a container.
 */

/* Opens a regular file for reading, and nothing else, since opening a device has side effects.
 * Neither ".." nor a symbolic link leads out of `root`, which is NULL for this process's own.
 *
 * Returns a descriptor or -errno. `real_path`, unless NULL, then gets the file's path within the
 * root, without links, for the caller to free. */
int root_open(const char *root, const char *path, struct stat *status, char **real_path);

/* Likewise for a folder. The descriptor is only good for finding files in it. */
int root_open_folder(const char *root, const char *path);

/* Opens a regular file in a folder, but not a link to one. */
int folder_open_file(int folder, const char *name, struct stat *status);

#endif
