/* The allocator's entry points and system calls. */
#ifndef COLLECTOR_OPERATIONS_H
#define COLLECTOR_OPERATIONS_H

#include "collector/common/basics.h"

/* The allocator's entry points. Captures store these numbers, so a new one goes at the end. */

enum operation {
    OP_NONE, /* the wait was outside every wrapper */
    OP_MALLOC,
    OP_CALLOC,
    OP_POSIX_MEMALIGN,
    OP_ALIGNED_ALLOC,
    OP_MEMALIGN,
    OP_VALLOC,
    OP_PVALLOC,
    OP_NEW,
    OP_MALLOCX,
    OP_REALLOC,
    OP_REALLOCARRAY,
    OP_RALLOCX,
    OP_XALLOCX,
    OP_FREE,
    OP_DELETE,
    OP_DALLOCX,
    OP_SDALLOCX,
    OP_MALLOC_TRIM,
    OP_MALLINFO,
    OP_MALLINFO2,
    OP_MALLOC_STATS,
    OP_MALLOC_INFO,
    OP_MALLOPT,
    OP_MALLCTL,
    OP_MALLOC_STATS_PRINT,
    OP_FREE_SIZED,
    OP_FREE_ALIGNED_SIZED,
    OP_RELEASE_TO_SYSTEM, /* tcmalloc's, and its ReleaseFreeMemory() */
    OP_GET_NUMERIC_PROPERTY,
    OP_COUNT,
};

enum {
    OPERATION_ALLOCATES = 1, /* makes a new block */
    OPERATION_RESIZES = 2,
    OPERATION_FREES = 4,
    OPERATION_MAINTAINS = 8,     /* trims, inspects or configures, and may take every lock */
    OPERATION_CHOOSES_ARENA = 16 /* its caller may name any arena */
};

extern HIDDEN const struct operation_facts {
    const char *name;
    uint8_t flags;
} operations[OP_COUNT];

/* "malloc", "new" and so on; NULL for OP_NONE. */
static inline const char *operation_name(enum operation operation)
{
    return operations[operation].name;
}

/* Whether the operation has any of these flags. */
static inline bool operation_has(enum operation operation, unsigned flags)
{
    return operations[operation].flags & flags;
}

/* OP_NONE if there is none of that name. */
enum operation operation_named(const char *name);

/* The system calls with which an allocator gets and returns memory. Captures store these numbers,
 * so a new one goes at the end. */

enum kernel_call {
    KERNEL_MMAP,
    KERNEL_MUNMAP,
    KERNEL_MREMAP,
    KERNEL_MADVISE,
    KERNEL_MPROTECT,
    KERNEL_BRK,
    KERNEL_CALLS,
};

static inline const char *kernel_call_name(enum kernel_call call)
{
    static const char names[KERNEL_CALLS][sizeof "mprotect"] = {"mmap",    "munmap",   "mremap",
                                                                "madvise", "mprotect", "brk"};
    return names[call];
}

#endif
