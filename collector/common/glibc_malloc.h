/* What the library and the command both know of glibc's malloc. */
#ifndef COLLECTOR_COMMON_GLIBC_MALLOC_H
#define COLLECTOR_COMMON_GLIBC_MALLOC_H

#include <stdbool.h>
#include <stdint.h>

enum {
    GLIBC_ARENAS_PER_CPU = 8,
    GLIBC_CACHE_DEFAULT_BYTES = 1032,
    GLIBC_CACHE_LIMIT_BYTES = 4194280, /* from GLIBC_WITH_LARGE_CACHE; before it, the default */
};

#define GLIBC_WITH_LARGE_CACHE "2.42"
#define GLIBC_HEAP_BYTES (UINT64_C(64) << 20) /* a secondary arena is a chain of such mappings */

/* How to recognise an arena. Each starts with its lock. */
enum {
    /* A secondary arena's heap is aligned to 64 MiB, or to 8 MiB with hugetlb. This is
     * below both. */
    ARENA_HEAP_ALIGNMENT = 1 << 20,
    ARENA_HEAP_HEADER_MAX = 0x100,
    /* The offset of an arena's link to the next. It is 0x870 in versions that have fastbins. */
    ARENA_NEXT_OFFSET_MIN = 0x800,
    ARENA_NEXT_OFFSET_MAX = 0x900,
    ARENA_HOPS_MAX = 65536,
};

/* A secondary arena follows its heap's header, whose first word points to it. */
static inline uintptr_t arena_heap(uintptr_t arena)
{
    return arena - arena % ARENA_HEAP_ALIGNMENT;
}

static inline bool arena_may_be_secondary(uintptr_t arena)
{
    return arena != arena_heap(arena) && arena - arena_heap(arena) < ARENA_HEAP_HEADER_MAX;
}

#endif
