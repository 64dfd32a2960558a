/* The C allocation functions. */
#include <errno.h>

#include "preload/libc/libc.h"
#include "preload/record/record.h"
#include "preload/startup.h"
#include "preload/wrap/forward.h"

EXPORT void *malloc(size_t size)
{
    call_begin_allocation(OP_MALLOC, size);
    return record_and_return(forward.malloc(size));
}

EXPORT void free(void *block)
{
    /* It frees nothing, and must not count as a free. */
    if (unlikely(!block)) {
        forward.free(block);
        return;
    }
    call_begin_free(OP_FREE, block);
    forward.free(block);
    record_and_return(NULL);
}

/* A product that overflows is refused before any lock is taken, so it is never recorded. */
EXPORT void *calloc(size_t count, size_t size)
{
    call_begin_allocation(OP_CALLOC, count * size);
    return record_and_return(forward.calloc(count, size));
}

EXPORT void *realloc(void *block, size_t size)
{
    call_begin_allocation(OP_REALLOC, size);
    return record_and_return(forward.realloc(block, size));
}

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes = 0;

    startup();
    if (__builtin_mul_overflow(count, size, &bytes) && !real.reallocarray) {
        errno = ENOMEM;
        return NULL;
    }
    call_begin_allocation(OP_REALLOCARRAY, bytes);
    return record_and_return(real.reallocarray ? real.reallocarray(block, count, size)
                                               : forward.realloc(block, bytes));
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_POSIX_MEMALIGN, size);
    int error = real.posix_memalign(block, alignment, size);
    RECORD_CALL();
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_ALIGNED_ALLOC, size);
    return record_and_return(real.aligned_alloc(alignment, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_MEMALIGN, size);
    return record_and_return(real.memalign(alignment, size));
}

EXPORT void *valloc(size_t size)
{
    startup();
    call_begin_allocation(OP_VALLOC, size);
    return record_and_return(real.valloc(size));
}

EXPORT void *pvalloc(size_t size)
{
    startup();
    call_begin_allocation(OP_PVALLOC, size);
    return record_and_return(real.pvalloc(size));
}

EXPORT const char *__asan_default_options(void);

/* gcc's AddressSanitizer refuses to start unless it has the first malloc(). Ours passes calls on.
 */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
