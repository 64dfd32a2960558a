#ifndef REPORT_LOAD_ZEROS_H
#define REPORT_LOAD_ZEROS_H

#include <stdbool.h>
#include <string.h>

static inline bool bytes_are_zero(const char *bytes, size_t size)
{
    return !size || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0);
}

#endif
