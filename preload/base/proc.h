/* The process's mappings and threads, as /proc shows them. Safe anywhere. */
#ifndef PRELOAD_BASE_PROC_H
#define PRELOAD_BASE_PROC_H

#include <stddef.h>

#include "collector/common/maps.h"

struct maps {
    long fd;
    char *buffer;
    size_t capacity, start, end; /* the bytes from `start` to `end` are unread */
    bool skips_line;
    struct mapping mapping; /* set by maps_next(); it has no path if its line exceeds the buffer */
};

/* Holds a descriptor until maps_close(). Returns false if it can't. */
bool maps_open(struct maps *maps, char *buffer, size_t capacity);
bool maps_next(struct maps *maps);
void maps_close(const struct maps *maps);

/* The address space in use, as the kernel counts it against limits, or 0 if /proc doesn't say. */
size_t maps_total_pages(void);

/* Calls `visit` with the id of each of the first `most` threads in a folder such as
 * /proc/self/task, and their number so far. Returns how often that returned true, or -errno. */
long threads_visit(const char *folder, bool (*visit)(long thread, unsigned count), unsigned most);

uint64_t threads_cpu_ns(long thread);
bool threads_has_ended(long thread);

#endif
