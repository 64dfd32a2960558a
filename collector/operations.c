/* The allocator's entry points. */
#include "collector/operations.h"

#include <string.h>

const struct operation_facts operations[OP_COUNT] = {
    [OP_MALLOC] = {"malloc", OPERATION_ALLOCATES},
    [OP_CALLOC] = {"calloc", OPERATION_ALLOCATES},
    [OP_POSIX_MEMALIGN] = {"posix_memalign", OPERATION_ALLOCATES},
    [OP_ALIGNED_ALLOC] = {"aligned_alloc", OPERATION_ALLOCATES},
    [OP_MEMALIGN] = {"memalign", OPERATION_ALLOCATES},
    [OP_VALLOC] = {"valloc", OPERATION_ALLOCATES},
    [OP_PVALLOC] = {"pvalloc", OPERATION_ALLOCATES},
    [OP_NEW] = {"new", OPERATION_ALLOCATES},
    [OP_MALLOCX] = {"mallocx", OPERATION_ALLOCATES | OPERATION_CHOOSES_ARENA},
    [OP_REALLOC] = {"realloc", OPERATION_RESIZES},
    [OP_REALLOCARRAY] = {"reallocarray", OPERATION_RESIZES},
    [OP_RALLOCX] = {"rallocx", OPERATION_RESIZES | OPERATION_CHOOSES_ARENA},
    [OP_XALLOCX] = {"xallocx", OPERATION_RESIZES},
    [OP_FREE] = {"free", OPERATION_FREES},
    [OP_DELETE] = {"delete", OPERATION_FREES},
    [OP_DALLOCX] = {"dallocx", OPERATION_FREES},
    [OP_SDALLOCX] = {"sdallocx", OPERATION_FREES},
    [OP_MALLOC_TRIM] = {"malloc_trim", OPERATION_MAINTAINS},
    [OP_MALLINFO] = {"mallinfo", OPERATION_MAINTAINS},
    [OP_MALLINFO2] = {"mallinfo2", OPERATION_MAINTAINS},
    [OP_MALLOC_STATS] = {"malloc_stats", OPERATION_MAINTAINS},
    [OP_MALLOC_INFO] = {"malloc_info", OPERATION_MAINTAINS},
    [OP_MALLOPT] = {"mallopt", OPERATION_MAINTAINS},
    [OP_MALLCTL] = {"mallctl", OPERATION_MAINTAINS},
    [OP_MALLOC_STATS_PRINT] = {"malloc_stats_print", OPERATION_MAINTAINS},
    [OP_FREE_SIZED] = {"free_sized", OPERATION_FREES},
    [OP_FREE_ALIGNED_SIZED] = {"free_aligned_sized", OPERATION_FREES},
    [OP_RELEASE_TO_SYSTEM] = {"ReleaseToSystem", OPERATION_MAINTAINS},
    [OP_GET_NUMERIC_PROPERTY] = {"GetNumericProperty", OPERATION_MAINTAINS},
};

enum operation operation_named(const char *name)
{
    for (enum operation operation = OP_NONE + 1; operation < OP_COUNT; operation++)
        if (strcmp(name, operations[operation].name) == 0)
            return operation;
    return OP_NONE;
}
