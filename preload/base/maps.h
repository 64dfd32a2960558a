/* Reading the list of the process's mappings from /proc. Safe anywhere. */
#ifndef PRELOAD_BASE_MAPS_H
#define PRELOAD_BASE_MAPS_H

#include <stddef.h>

#include "collector/common/range.h"

struct maps {
    long fd;
    char *buffer;
    size_t capacity, start, end; /* the bytes from `start` to `end` are unread */
    bool skips_line;

    /* Set by maps_next(). */
    struct range mapping;
    const char *file; /* NULL if it has none, or if its line is longer than the buffer */
};

/* Holds a descriptor until maps_close(). Returns false if it can't. */
bool maps_open(struct maps *maps, char *buffer, size_t capacity);
bool maps_next(struct maps *maps);
void maps_close(const struct maps *maps);

/* The address space in use, as the kernel counts it against limits, or 0 if /proc doesn't say. */
size_t maps_total_pages(void);

#endif
