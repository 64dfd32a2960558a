#ifndef COLLECTOR_COMMON_RANGE_H
#define COLLECTOR_COMMON_RANGE_H

#include <stdbool.h>
#include <stdint.h>

/* Addresses from `start` up to, but without, `end`. */
struct range {
    uintptr_t start, end;
};

static inline bool range_has(struct range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

#endif
