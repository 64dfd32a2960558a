/* A running process, as /proc shows it. Nothing here stops or
 * changes it, except target_write(). Errors name the cause and the cure. */
#ifndef REPORT_ATTACH_TARGET_H
#define REPORT_ATTACH_TARGET_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "collector/common/range.h"

struct mapping {
    struct range range;
    uint64_t offset;
    bool is_executable;
    const char *path; /* from g_intern_string(); "" if it has none */
};

struct target {
    pid_t pid;
    pid_t member;        /* a thread that is alive: the first may have ended */
    const char *program; /* its file's name */
    int folder;          /* its own in /proc; a lock on this keeps a second heapjam away */
    int memory;          /* which fails once the process has ended, or executed another program */
    GArray *mappings;    /* struct mapping, in order */
    GPtrArray *command;  /* its words */
};

/* Call target_close() whatever it returns. */
bool target_open(struct target *target, pid_t pid, GError **error);
void target_close(struct target *target);

/* Whether libheapjam.so was preloaded into it. If so, `capture` gets the path of its live
 * capture, for the caller to free, or NULL. */
bool target_is_preloaded(const struct target *target, char **capture);

void target_read_mappings(struct target *target);

/* Whether it is of glibc's libc. */
bool mapping_is_libc(const struct mapping *mapping);

/* The first whose file's name starts like this, or NULL. */
const struct mapping *target_mapping_named(const struct target *target, const char *start);
const struct mapping *target_mapping_at(const struct target *target, uint64_t address);

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size);
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size);

/* Each opens the file of a table that the library has made there: by its descriptor, or by its
 * mapping, which takes more privilege. For any other file they fail with ENOENT. */
int target_open_own_file(const struct target *target, int its_fd);
int target_open_mapping(const struct target *target, uint64_t start, size_t bytes);
bool target_may_open_mappings(const struct target *target);

/* Its threads, the first one first. The caller unrefs the array of pid_t. */
GArray *target_threads(const struct target *target);

/* The content of /proc/PID/task/THREAD/NAME, or "". The caller frees it. */
char *target_thread_file(const struct target *target, pid_t thread, const char *name);

#define USE_RUN "Start it with 'heapjam run' instead"

/* Sets an error that starts "cannot attach to PROGRAM (pid N): ", and returns false. */
bool target_refuse(const struct target *target, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

#endif
