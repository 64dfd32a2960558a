/* Where a log or a capture goes: its name, and the rule that it destroys nothing.
 *
 * Only an empty file, or one that heapjam wrote in an earlier run, is replaced. One that was
 * written since this run began belongs to this run or to one beside it, and is left alone, as is
 * whatever someone else may have planted. A capture without an ending is renamed: see own_files.h.
 */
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
 * last time. Returns its descriptor; or warns, with `what` in the words, and returns -errno. */
int output_file_open(struct output_file *output, const char *pattern, const char *what);

/* Dates the file by the precise clock, for the next process to compare. */
void output_file_set_time(int fd);

#endif
