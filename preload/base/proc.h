/* The process's mappings and threads, as /proc shows them. Safe anywhere. */
#ifndef PRELOAD_BASE_PROC_H
#define PRELOAD_BASE_PROC_H

#include <stddef.h>

#include "collector/common/maps.h"

/* A file, read line by line through the caller's buffer. */
struct lines {
    long fd;
    char *buffer;
    size_t capacity, start, end; /* the bytes from `start` to `end` are unread */
    bool is_cut;                 /* the last line exceeded the buffer, and its rest is skipped */
};

/* /proc/self is empty once the main thread has exited. */
#define PROC_SELF "/proc/thread-self/"

/* Holds a descriptor until lines_close(). Returns false if it can't. */
bool lines_open(struct lines *lines, const char *path, char *buffer, size_t capacity);
const char *lines_next(struct lines *lines); /* NULL at the end */
void lines_close(const struct lines *lines);

/* For the lines of a file of mappings. One whose line is cut has no path. */
bool maps_next(struct lines *maps, struct mapping *mapping);

/* The address space in use, as the kernel counts it against limits, or 0 if /proc doesn't say. */
size_t maps_total_pages(void);

/* Calls `visit` with the id of each of the first `most` threads in a folder such as
 * /proc/self/task, and their number so far. Returns how often that returned true, or -errno. */
long threads_visit(const char *folder, bool (*visit)(long thread, unsigned count), unsigned most);

uint64_t threads_cpu_ns(long thread);
bool threads_has_ended(long thread);

#endif
