#include "preload/probes/extensions.h"

#include <string.h>

#include "preload/elf/redirect.h"
#include "preload/record/record.h"

/* All their arguments and results are integers or pointers, and are passed on in registers. */
typedef void *extension_function(uintptr_t a, uintptr_t b, uintptr_t c);

/* A row has the symbol, and how its call begins. */
#define EXTENSIONS(ROW)                                                                            \
    ROW(free_sized, begin_sized_free(OP_FREE_SIZED, a, b))                                         \
    ROW(free_aligned_sized, begin_sized_free(OP_FREE_ALIGNED_SIZED, a, c))                         \
    ROW(cfree, begin_free(OP_FREE, a))                                                             \
    ROW(__libc_malloc, call_begin_allocation(OP_MALLOC, a))                                        \
    ROW(__libc_calloc, call_begin_allocation(OP_CALLOC, (a * b)))                                  \
    ROW(__libc_realloc, call_begin_allocation(OP_REALLOC, b))                                      \
    ROW(__libc_memalign, call_begin_allocation(OP_MEMALIGN, b))                                    \
    ROW(__libc_valloc, call_begin_allocation(OP_VALLOC, a))                                        \
    ROW(__libc_pvalloc, call_begin_allocation(OP_PVALLOC, a))                                      \
    ROW(__posix_memalign, call_begin_allocation(OP_POSIX_MEMALIGN, c))                             \
    ROW(__aligned_alloc, call_begin_allocation(OP_ALIGNED_ALLOC, b))                               \
    ROW(__libc_free, begin_free(OP_FREE, a))                                                       \
    ROW(__libc_cfree, begin_free(OP_FREE, a))                                                      \
    ROW(tc_malloc, call_begin_allocation(OP_MALLOC, a))                                            \
    ROW(tc_malloc_skip_new_handler, call_begin_allocation(OP_MALLOC, a))                           \
    ROW(tc_calloc, call_begin_allocation(OP_CALLOC, (a * b)))                                      \
    ROW(tc_realloc, call_begin_allocation(OP_REALLOC, b))                                          \
    ROW(tc_memalign, call_begin_allocation(OP_MEMALIGN, b))                                        \
    ROW(tc_posix_memalign, call_begin_allocation(OP_POSIX_MEMALIGN, c))                            \
    ROW(tc_valloc, call_begin_allocation(OP_VALLOC, a))                                            \
    ROW(tc_pvalloc, call_begin_allocation(OP_PVALLOC, a))                                          \
    ROW(tc_free, begin_free(OP_FREE, a))                                                           \
    ROW(tc_cfree, begin_free(OP_FREE, a))                                                          \
    ROW(tc_free_sized, begin_sized_free(OP_FREE_SIZED, a, b))                                      \
    ROW(tc_free_aligned_sized, begin_sized_free(OP_FREE_ALIGNED_SIZED, a, c))                      \
    ROW(tc_new, call_begin_allocation(OP_NEW, a))                                                  \
    ROW(tc_new_nothrow, call_begin_allocation(OP_NEW, a))                                          \
    ROW(tc_new_aligned, call_begin_allocation(OP_NEW, a))                                          \
    ROW(tc_new_aligned_nothrow, call_begin_allocation(OP_NEW, a))                                  \
    ROW(tc_newarray, call_begin_allocation(OP_NEW, a))                                             \
    ROW(tc_newarray_nothrow, call_begin_allocation(OP_NEW, a))                                     \
    ROW(tc_newarray_aligned, call_begin_allocation(OP_NEW, a))                                     \
    ROW(tc_newarray_aligned_nothrow, call_begin_allocation(OP_NEW, a))                             \
    ROW(tc_delete, begin_free(OP_DELETE, a))                                                       \
    ROW(tc_delete_nothrow, begin_free(OP_DELETE, a))                                               \
    ROW(tc_delete_aligned, begin_free(OP_DELETE, a))                                               \
    ROW(tc_delete_aligned_nothrow, begin_free(OP_DELETE, a))                                       \
    ROW(tc_delete_sized, begin_sized_free(OP_DELETE, a, b))                                        \
    ROW(tc_delete_sized_aligned, begin_sized_free(OP_DELETE, a, b))                                \
    ROW(tc_deletearray, begin_free(OP_DELETE, a))                                                  \
    ROW(tc_deletearray_nothrow, begin_free(OP_DELETE, a))                                          \
    ROW(tc_deletearray_aligned, begin_free(OP_DELETE, a))                                          \
    ROW(tc_deletearray_aligned_nothrow, begin_free(OP_DELETE, a))                                  \
    ROW(tc_deletearray_sized, begin_sized_free(OP_DELETE, a, b))                                   \
    ROW(tc_deletearray_sized_aligned, begin_sized_free(OP_DELETE, a, b))                           \
    ROW(tc_malloc_stats, call_begin(OP_MALLOC_STATS, 0))                                           \
    ROW(MallocExtension_GetStats, call_begin(OP_MALLOC_STATS, 0))                                  \
    ROW(MallocExtension_GetNumericProperty, call_begin(OP_GET_NUMERIC_PROPERTY, 0))                \
    ROW(MallocExtension_ReleaseFreeMemory, call_begin(OP_RELEASE_TO_SYSTEM, 0))                    \
    ROW(MallocExtension_ReleaseToSystem, call_begin(OP_RELEASE_TO_SYSTEM, 0))

/* A null pointer frees nothing, and must not count as a free. */

static ALWAYS_INLINE void begin_free(enum operation operation, uintptr_t block)
{
    if (likely(block))
        call_begin_free(operation, (void *)block);
}

static ALWAYS_INLINE void begin_sized_free(enum operation operation, uintptr_t block, size_t size)
{
    if (likely(block))
        call_begin_sized_free(operation, size);
}

#define DEFINE_WRAPPER(name, begin)                                                                \
    static extension_function *own_##name;                                                         \
    static void *wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c)                                \
    {                                                                                              \
        begin;                                                                                     \
        return record_and_return(own_##name(a, b, c));                                             \
    }
#define REDIRECTION(name, begin) {#name, wrap_##name, (void **)&own_##name},

EXTENSIONS(DEFINE_WRAPPER)

void extensions_wrap(const struct object *owner)
{
    static const struct redirection redirections[] = {EXTENSIONS(REDIRECTION)};
    struct redirection list[LENGTH(redirections)];
    size_t count = 0;

    /* No exception can pass through an attached library: see entry_points.c. */
    for (const struct redirection *each = redirections; each < redirections + LENGTH(list); each++)
        if (!HEAPJAM_ATTACHED || !strstr(each->name, "tc_new") || strstr(each->name, "nothrow"))
            list[count++] = *each;
    redirect_exports(owner, list, count);
}
