#include "preload/wrap/extras.h"

#include "preload/call.h"
#include "preload/loader/redirect.h"
#include "preload/probes/jemalloc.h"

struct extras extras;

/* An exception passes through these. Throwing it calls malloc, whose wrapper ends the call. */
#define DEFINE_NEW(form)                                                                           \
    static void *new_##form(size_t size, uintptr_t second, uintptr_t third)                        \
    {                                                                                              \
        call_begin_allocation(OP_NEW, size);                                                       \
        return call_return(extras.new[form](size, second, third));                                 \
    }

#define DEFINE_DELETE(form)                                                                        \
    static void delete_##form(void *block, uintptr_t second, uintptr_t third)                      \
    {                                                                                              \
        if (unlikely(!block))                                                                      \
            return;                                                                                \
        call_begin_free(OP_DELETE, block);                                                         \
        extras.delete[form](block, second, third);                                                 \
        call_return(NULL);                                                                         \
    }

#define DEFINE_SIZED_DELETE(form)                                                                  \
    static void sized_delete_##form(void *block, uintptr_t size, uintptr_t third)                  \
    {                                                                                              \
        call_begin_sized_free(OP_DELETE, size);                                                    \
        extras.sized_delete[form](block, size, third);                                             \
        call_return(NULL);                                                                         \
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
    return call_return(extras.mallocx(size, flags));
}

static void *wrap_rallocx(void *block, size_t size, int flags)
{
    call_begin_allocation(OP_RALLOCX, size);
    return call_return(extras.rallocx(block, size, flags));
}

static size_t wrap_xallocx(void *block, size_t size, size_t extra, int flags)
{
    call_begin(OP_XALLOCX | CALL_SIZE, size);
    size_t resized = extras.xallocx(block, size, extra, flags);
    CALL_END();
    return resized;
}

static void wrap_dallocx(void *block, int flags)
{
    call_begin_free(OP_DALLOCX, block);
    extras.dallocx(block, flags);
    call_return(NULL);
}

static void wrap_sdallocx(void *block, size_t size, int flags)
{
    call_begin_sized_free(OP_SDALLOCX, size);
    extras.sdallocx(block, size, flags);
    call_return(NULL);
}

static void begin_control(enum operation operation)
{
    call_begin(operation, 0);
    jemalloc_before_host_control();
}

static int wrap_mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
{
    begin_control(OP_MALLCTL);
    int error = extras.mallctl(name, old, old_size, new, new_size);
    CALL_END();
    return error;
}

static int wrap_mallctlnametomib(const char *name, size_t *mib, size_t *length)
{
    begin_control(OP_MALLCTL);
    int error = extras.mallctlnametomib(name, mib, length);
    CALL_END();
    return error;
}

static int wrap_mallctlbymib(const size_t *mib, size_t length, void *old, size_t *old_size,
                             void *new, size_t new_size)
{
    begin_control(OP_MALLCTL);
    int error = extras.mallctlbymib(mib, length, old, old_size, new, new_size);
    CALL_END();
    return error;
}

static void wrap_malloc_stats_print(void (*write)(void *, const char *), void *context,
                                    const char *options)
{
    begin_control(OP_MALLOC_STATS_PRINT);
    extras.malloc_stats_print(write, context, options);
    call_return(NULL);
}

#define OPERATOR(kind, form, symbol)                                                               \
    {                                                                                              \
        symbol, kind##_##form, (void **)&extras.kind[form]                                         \
    }
#define FUNCTION(name)                                                                             \
    {                                                                                              \
#name, wrap_##name, (void **)&extras.name                                                  \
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

/* The operators may be built on these, and the inner call would take the outer one's waits. */
static const char *const building_blocks[] = {"malloc", "free", "aligned_alloc", "posix_memalign"};

void extras_wrap(const struct object *allocator, bool is_next)
{
    for (size_t i = 0; is_next && i < LENGTH(building_blocks); i++) {
        void *own = object_find(allocator, building_blocks[i]);
        if (own)
            redirect_import(allocator, building_blocks[i], own);
    }
    extras.are_wrapped = redirect_exports(allocator, redirections, LENGTH(redirections)) == 0;
}
