/* Opening a log or a capture: see collector/claim.h. */
#ifndef PRELOAD_EXIT_OUTPUT_FILE_H
#define PRELOAD_EXIT_OUTPUT_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct output_file {
    char path[PATH_MAX];
    const char *shown; /* the path as the user would write it */
    ino_t inode;       /* of a regular file, once it is ours; otherwise 0 */
};

/* Notes which file stdout is. Also tells the host's descendants when the run began, if the settings
 * could make two of them choose one name. It replaces `environ`, so it is for the constructor only.
 * `original` is the array that the kernel made. */
void output_file_export_run_start(char **original);

/* Opens an empty, locked file under the pattern's name or a free one like it, or the same file as
 * last time. Returns its descriptor; or warns, and returns -errno. */
int output_file_open(struct output_file *output, const char *pattern, bool is_capture);

/* Dates the file by the precise clock, for the next process to compare. */
void output_file_set_time(int fd);

#endif
