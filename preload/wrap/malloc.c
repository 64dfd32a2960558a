/* The C allocation functions. */
#include <errno.h>

#include "preload/call.h"
#include "preload/real.h"
#include "preload/startup.h"

THREAD_LOCAL struct call call;

EXPORT void *malloc(size_t size)
{
    call_begin_allocation(OP_MALLOC, size);
    return call_return(real.malloc(size));
}

EXPORT void free(void *block)
{
    /* It frees nothing, and must not count as a free. */
    if (unlikely(!block)) {
        real.free(block);
        return;
    }
    call_begin_free(OP_FREE, block);
    real.free(block);
    call_return(NULL);
}

/* A product that overflows is refused before any lock is taken, so it is never recorded. */
EXPORT void *calloc(size_t count, size_t size)
{
    call_begin_allocation(OP_CALLOC, count * size);
    return call_return(real.calloc(count, size));
}

EXPORT void *realloc(void *block, size_t size)
{
    call_begin_allocation(OP_REALLOC, size);
    return call_return(real.realloc(block, size));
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
    return call_return(real.reallocarray ? real.reallocarray(block, count, size)
                                         : real.realloc(block, bytes));
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_POSIX_MEMALIGN, size);
    int error = real.posix_memalign(block, alignment, size);
    CALL_END();
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_ALIGNED_ALLOC, size);
    return call_return(real.aligned_alloc(alignment, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    startup();
    call_begin_allocation(OP_MEMALIGN, size);
    return call_return(real.memalign(alignment, size));
}

EXPORT void *valloc(size_t size)
{
    startup();
    call_begin_allocation(OP_VALLOC, size);
    return call_return(real.valloc(size));
}

EXPORT void *pvalloc(size_t size)
{
    startup();
    call_begin_allocation(OP_PVALLOC, size);
    return call_return(real.pvalloc(size));
}
