/* The path of a log or a kept capture of `run` and `attach`: see collector/claim.h. */
#ifndef REPORT_LAUNCH_CLAIMED_FILE_H
#define REPORT_LAUNCH_CLAIMED_FILE_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct path_request {
    const char *pattern; /* a valid one */
    pid_t pid;
    const char *program;
    bool is_capture;
};

struct claimed_file {
    char *path;
    int error;          /* 0, or why it can't be written */
    const char *notice; /* an interned line, if another file was spared; or NULL */
    int fd;             /* keeps other runs away; -1 for a pipe or a device */
};

/* What is written from now on is not this run's to replace. */
void claimed_files_begin_run(void);

/* The name that the pattern has if nothing is in the way. The caller frees it. */
char *path_requested(const struct path_request *request);

/* The caller then puts its file in that place, and releases the claim in any case. */
struct claimed_file claimed_file_take(const struct path_request *request);
void claimed_file_release(struct claimed_file *file);

#endif
