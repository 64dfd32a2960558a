/* Parses /proc/PID/maps. Safe anywhere. */
#ifndef COLLECTOR_COMMON_MAPS_H
#define COLLECTOR_COMMON_MAPS_H

#include <string.h>

#include "collector/common/basics.h"
#include "collector/common/text.h"

struct mapping {
    struct range range;
    bool is_executable;
    uint64_t offset, major, minor, inode;
    const char *path; /* or a name such as "[heap]", or "" */
};

static inline uint64_t mapping_number(const char **line, unsigned base)
{
    uint64_t number = text_read_number(line, base);
    *line += strspn(*line, "-: ");
    return number;
}

/* "7f00-7f80 r-xp 00026000 fe:01 1837    /usr/lib/libc.so.6". The path points into the line. */
static inline struct mapping mapping_parse(const char *line)
{
    struct mapping mapping = {.range.start = mapping_number(&line, 16)};

    mapping.range.end = mapping_number(&line, 16);
    size_t permissions = strcspn(line, " ");
    mapping.is_executable = memchr(line, 'x', permissions);
    line += permissions + (line[permissions] == ' ');
    mapping.offset = mapping_number(&line, 16);
    mapping.major = mapping_number(&line, 16);
    mapping.minor = mapping_number(&line, 16);
    mapping.inode = mapping_number(&line, 10);
    mapping.path = line;
    return mapping;
}

#endif
