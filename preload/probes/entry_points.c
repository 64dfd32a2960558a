/* The entry points that only some allocators have. */
#include "preload/probes/probes.h"

#include <string.h>

/* The entry points that only some allocators have, and that heapjam only has to pass on: C23's
 * sized frees, other names for the standard functions, and tcmalloc's MallocExtension. */

/* A row has the symbol, and how its call begins. */
#define EXTENSIONS(ROW)                                                                            \
    ROW(free_sized, begin_sized_free(OP_FREE_SIZED, a, b))                                         \
    ROW(free_aligned_sized, begin_sized_free(OP_FREE_ALIGNED_SIZED, a, c))                         \
    ROW(cfree, call_begin_free(OP_FREE, (void *)a))                                                \
    ROW(__libc_malloc, call_begin_allocation(OP_MALLOC, a))                                        \
    ROW(__libc_calloc, call_begin_allocation(OP_CALLOC, (a * b)))                                  \
    ROW(__libc_realloc, call_begin_allocation(OP_REALLOC, b))                                      \
    ROW(__libc_memalign, call_begin_allocation(OP_MEMALIGN, b))                                    \
    ROW(__libc_valloc, call_begin_allocation(OP_VALLOC, a))                                        \
    ROW(__libc_pvalloc, call_begin_allocation(OP_PVALLOC, a))                                      \
    ROW(__posix_memalign, call_begin_allocation(OP_POSIX_MEMALIGN, c))                             \
    ROW(__aligned_alloc, call_begin_allocation(OP_ALIGNED_ALLOC, b))                               \
    ROW(__libc_free, call_begin_free(OP_FREE, (void *)a))                                          \
    ROW(__libc_cfree, call_begin_free(OP_FREE, (void *)a))                                         \
    ROW(tc_malloc, call_begin_allocation(OP_MALLOC, a))                                            \
    ROW(tc_malloc_skip_new_handler, call_begin_allocation(OP_MALLOC, a))                           \
    ROW(tc_calloc, call_begin_allocation(OP_CALLOC, (a * b)))                                      \
    ROW(tc_realloc, call_begin_allocation(OP_REALLOC, b))                                          \
    ROW(tc_memalign, call_begin_allocation(OP_MEMALIGN, b))                                        \
    ROW(tc_posix_memalign, call_begin_allocation(OP_POSIX_MEMALIGN, c))                            \
    ROW(tc_valloc, call_begin_allocation(OP_VALLOC, a))                                            \
    ROW(tc_pvalloc, call_begin_allocation(OP_PVALLOC, a))                                          \
    ROW(tc_free, call_begin_free(OP_FREE, (void *)a))                                              \
    ROW(tc_cfree, call_begin_free(OP_FREE, (void *)a))                                             \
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
    ROW(tc_delete, call_begin_free(OP_DELETE, (void *)a))                                          \
    ROW(tc_delete_nothrow, call_begin_free(OP_DELETE, (void *)a))                                  \
    ROW(tc_delete_aligned, call_begin_free(OP_DELETE, (void *)a))                                  \
    ROW(tc_delete_aligned_nothrow, call_begin_free(OP_DELETE, (void *)a))                          \
    ROW(tc_delete_sized, begin_sized_free(OP_DELETE, a, b))                                        \
    ROW(tc_delete_sized_aligned, begin_sized_free(OP_DELETE, a, b))                                \
    ROW(tc_deletearray, call_begin_free(OP_DELETE, (void *)a))                                     \
    ROW(tc_deletearray_nothrow, call_begin_free(OP_DELETE, (void *)a))                             \
    ROW(tc_deletearray_aligned, call_begin_free(OP_DELETE, (void *)a))                             \
    ROW(tc_deletearray_aligned_nothrow, call_begin_free(OP_DELETE, (void *)a))                     \
    ROW(tc_deletearray_sized, begin_sized_free(OP_DELETE, a, b))                                   \
    ROW(tc_deletearray_sized_aligned, begin_sized_free(OP_DELETE, a, b))                           \
    ROW(tc_malloc_stats, call_begin_maintenance(OP_MALLOC_STATS))                                  \
    ROW(MallocExtension_GetStats, call_begin_maintenance(OP_MALLOC_STATS))                         \
    ROW(MallocExtension_GetNumericProperty, call_begin_maintenance(OP_GET_NUMERIC_PROPERTY))       \
    ROW(MallocExtension_ReleaseFreeMemory, call_begin_maintenance(OP_RELEASE_TO_SYSTEM))           \
    ROW(MallocExtension_ReleaseToSystem, call_begin_maintenance(OP_RELEASE_TO_SYSTEM))

/* A null pointer frees nothing, and must not count as a free. */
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

/* Points the owner's symbols at wrappers, for the reasons in probes.h. If that fails, the
 * probe still sees those calls' waits. */
static void extensions_wrap(const struct object *owner)
{
    static const struct redirection redirections[] = {EXTENSIONS(REDIRECTION)};
    struct redirection list[LENGTH(redirections)];
    size_t count = 0;

    /* No exception can pass through an attached library: see call_new_attached(). */
    for (const struct redirection *each = redirections; each < redirections + LENGTH(list); each++)
        if (!HEAPJAM_ATTACHED || !strstr(each->name, "tc_new") || strstr(each->name, "nothrow"))
            list[count++] = *each;
    redirect_exports(owner, list, count);
}

struct entry_points entry_points;

static struct allocator *wrapped;

enum {
    FORM_NOTHROW = 2 /* a bit of the operators' numbers below */
};

static void *(*get_new_handler)(void);

static NOINLINE void *call_after_tick(uintptr_t a, uintptr_t b, uintptr_t c,
                                      extension_function *own)
{
    return record_and_return(own(sample_before_call(a), b, c));
}

/* Its slow path is a tail call, so that the fast one saves none of the three arguments. */
static ALWAYS_INLINE void *call_operator(extension_function *const *own, uintptr_t a, uintptr_t b,
                                         uintptr_t c)
{
    return call_is_eventful() ? call_after_tick(a, b, c, *own) : record_and_return((*own)(a, b, c));
}

static ALWAYS_INLINE void *call_new(unsigned form, size_t size, uintptr_t second, uintptr_t third)
{
    call.allocations++;
    call_set(OP_NEW | CALL_SIZE, size);
    return call_operator(&entry_points.new[form], size, second, third);
}

/* No unwinder knows the frames of an attached library, so an exception must meet none. The form
 * that throws is left to a tail call, after the other has failed. A new-handler would
 * notice that. */
static ALWAYS_INLINE void *call_new_attached(unsigned form, size_t size, uintptr_t second,
                                             uintptr_t third)
{
    bool may_try = entry_points.new[form | FORM_NOTHROW] && get_new_handler && !get_new_handler();
    void *block = may_try ? call_new(form | FORM_NOTHROW, size, second, third) : NULL;

    return block ? block : entry_points.new[form](size, second, third);
}

/* An exception passes through these. Throwing it calls malloc, whose wrapper ends the call. */
#define DEFINE_NEW(form)                                                                           \
    static void *new_##form(size_t size, uintptr_t second, uintptr_t third)                        \
    {                                                                                              \
        if (HEAPJAM_ATTACHED && !((form)&FORM_NOTHROW))                                            \
            return call_new_attached(form, size, second, third);                                   \
        return call_new(form, size, second, third);                                                \
    }

#define DEFINE_DELETE(form)                                                                        \
    static void *delete_##form(uintptr_t block, uintptr_t second, uintptr_t third)                 \
    {                                                                                              \
        call.frees += block != 0;                                                                  \
        call_set(OP_DELETE | CALL_BLOCK, block);                                                   \
        return call_operator(&entry_points.delete[form], block, second, third);                    \
    }

#define DEFINE_SIZED_DELETE(form)                                                                  \
    static void *sized_delete_##form(uintptr_t block, uintptr_t size, uintptr_t third)             \
    {                                                                                              \
        call.frees++;                                                                              \
        call_set(OP_DELETE | CALL_SIZE, size);                                                     \
        return call_operator(&entry_points.sized_delete[form], block, size, third);                \
    }

/* clang-format off */
DEFINE_NEW(0) DEFINE_NEW(1) DEFINE_NEW(2) DEFINE_NEW(3)
DEFINE_NEW(4) DEFINE_NEW(5) DEFINE_NEW(6) DEFINE_NEW(7)
DEFINE_DELETE(0) DEFINE_DELETE(1) DEFINE_DELETE(2) DEFINE_DELETE(3)
DEFINE_DELETE(4) DEFINE_DELETE(5) DEFINE_DELETE(6) DEFINE_DELETE(7)
DEFINE_SIZED_DELETE(0) DEFINE_SIZED_DELETE(1) DEFINE_SIZED_DELETE(2) DEFINE_SIZED_DELETE(3)

static void *wrap_mallocx(size_t size, int flags)
/* clang-format on */
{
    call_begin_allocation(OP_MALLOCX, size);
    return record_and_return(entry_points.mallocx(size, flags));
}

static void *wrap_rallocx(void *block, size_t size, int flags)
{
    call_begin_allocation(OP_RALLOCX, size);
    return record_and_return(entry_points.rallocx(block, size, flags));
}

static size_t wrap_xallocx(void *block, size_t size, size_t extra, int flags)
{
    call_begin(OP_XALLOCX | CALL_SIZE, size);
    size_t resized = entry_points.xallocx(block, size, extra, flags);
    RECORD_CALL();
    return resized;
}

static void wrap_dallocx(void *block, int flags)
{
    call_begin_free(OP_DALLOCX, block);
    entry_points.dallocx(block, flags);
    record_and_return(NULL);
}

static void wrap_sdallocx(void *block, size_t size, int flags)
{
    call_begin_sized_free(OP_SDALLOCX, size);
    entry_points.sdallocx(block, size, flags);
    record_and_return(NULL);
}

static void begin_control(enum operation operation)
{
    call_begin_maintenance(operation);
    if (wrapped->probe->on_control)
        wrapped->probe->on_control();
}

static int wrap_mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
{
    begin_control(OP_MALLCTL);
    int error = entry_points.mallctl(name, old, old_size, new, new_size);
    RECORD_CALL();
    if (!error && new && wrapped->probe->on_write)
        wrapped->probe->on_write(wrapped, name, new);
    return error;
}

static int wrap_mallctlnametomib(const char *name, size_t *mib, size_t *length)
{
    begin_control(OP_MALLCTL);
    int error = entry_points.mallctlnametomib(name, mib, length);
    RECORD_CALL();
    return error;
}

static int wrap_mallctlbymib(const size_t *mib, size_t length, void *old, size_t *old_size,
                             void *new, size_t new_size)
{
    begin_control(OP_MALLCTL);
    int error = entry_points.mallctlbymib(mib, length, old, old_size, new, new_size);
    RECORD_CALL();
    return error;
}

static void wrap_malloc_stats_print(void (*write)(void *, const char *), void *context,
                                    const char *options)
{
    begin_control(OP_MALLOC_STATS_PRINT);
    entry_points.malloc_stats_print(write, context, options);
    record_and_return(NULL);
}

#define OPERATOR(kind, form, symbol)                                                               \
    {                                                                                              \
        symbol, kind##_##form, (void **)&entry_points.kind[form]                                   \
    }
#define FUNCTION(name)                                                                             \
    {                                                                                              \
#name, wrap_##name, (void **)&entry_points.name                                            \
    }

static const struct redirection redirections[] = {
    OPERATOR(new, 0, "_Znwm"),
    OPERATOR(new, 1, "_Znam"),
    OPERATOR(new, 2, "_ZnwmRKSt9nothrow_t"),
    OPERATOR(new, 3, "_ZnamRKSt9nothrow_t"),
    OPERATOR(new, 4, "_ZnwmSt11align_val_t"),
    OPERATOR(new, 5, "_ZnamSt11align_val_t"),
    OPERATOR(new, 6, "_ZnwmSt11align_val_tRKSt9nothrow_t"),
    OPERATOR(new, 7, "_ZnamSt11align_val_tRKSt9nothrow_t"),
    OPERATOR(delete, 0, "_ZdlPv"),
    OPERATOR(delete, 1, "_ZdaPv"),
    OPERATOR(delete, 2, "_ZdlPvRKSt9nothrow_t"),
    OPERATOR(delete, 3, "_ZdaPvRKSt9nothrow_t"),
    OPERATOR(delete, 4, "_ZdlPvSt11align_val_t"),
    OPERATOR(delete, 5, "_ZdaPvSt11align_val_t"),
    OPERATOR(delete, 6, "_ZdlPvSt11align_val_tRKSt9nothrow_t"),
    OPERATOR(delete, 7, "_ZdaPvSt11align_val_tRKSt9nothrow_t"),
    OPERATOR(sized_delete, 0, "_ZdlPvm"),
    OPERATOR(sized_delete, 1, "_ZdaPvm"),
    OPERATOR(sized_delete, 2, "_ZdlPvmSt11align_val_t"),
    OPERATOR(sized_delete, 3, "_ZdaPvmSt11align_val_t"),
    FUNCTION(mallocx),
    FUNCTION(rallocx),
    FUNCTION(xallocx),
    FUNCTION(dallocx),
    FUNCTION(sdallocx),
    FUNCTION(mallctl),
    FUNCTION(mallctlnametomib),
    FUNCTION(mallctlbymib),
    FUNCTION(malloc_stats_print),
};

/* The operators may call these. If that call went through our wrapper, it would record the wait,
 * under the wrong operation. */
static const char *const inner_calls[] = {"malloc", "free", "aligned_alloc", "posix_memalign"};

void entry_points_wrap(const struct object *owner, bool is_next, struct allocator *allocator)
{
    wrapped = allocator;
    if (HEAPJAM_ATTACHED)
        get_new_handler = objects_find("_ZSt15get_new_handlerv", NULL, NULL);
    for (size_t i = 0; is_next && i < LENGTH(inner_calls); i++) {
        void *own = object_find(owner, inner_calls[i]);
        if (own)
            redirect_import(owner, inner_calls[i], own);
    }
    entry_points.are_wrapped = redirect_exports(owner, redirections, LENGTH(redirections)) == 0;
    /* A malloc() in between may call those, and the wrappers would nest. */
    if (is_next)
        extensions_wrap(owner);
}
