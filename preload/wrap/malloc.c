/* The C allocation functions, and those that inspect or configure the allocator. */
#include <errno.h>

#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/startup.h"
#include "preload/wrap/forward.h"

static void *first_malloc(size_t size)
{
    startup();
    forward.malloc = real.malloc;
    return real.malloc(size);
}

static void first_free(void *block)
{
    startup();
    forward.free = real.free;
    real.free(block);
}

static void *first_realloc(void *block, size_t size)
{
    startup();
    forward.realloc = real.realloc;
    return real.realloc(block, size);
}

static int first_malloc_trim(size_t padding)
{
    startup();
    forward.malloc_trim = real.malloc_trim;
    return real.malloc_trim(padding);
}

/* libc starts some threads itself, for timers and asynchronous I/O, and jemalloc bypasses our
 * pthread_create(). But libc calls calloc() for every thread, before that thread starts. */
static void *calloc_until_threads(size_t count, size_t size)
{
    startup();
    if (unlikely(!libc_is_single_threaded())) {
        forward.calloc = real.calloc;
        startup_for_threads();
    }
    return real.calloc(count, size);
}

struct forward forward = {
    .malloc = first_malloc,
    .free = first_free,
    .calloc = calloc_until_threads,
    .realloc = first_realloc,
    .malloc_trim = first_malloc_trim,
};

EXPORT void *malloc(size_t size)
{
    size = call_begin_allocation(OP_MALLOC, size);
    return record_and_return(forward.malloc(size));
}

EXPORT void free(void *block)
{
    block = call_begin_free(OP_FREE, block);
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

/* gcc's AddressSanitizer refuses to start unless it has the first malloc(). Ours passes
 * calls on. */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* These allocate nothing, but take the arenas' locks, often for long. */

static void begin(enum operation operation)
{
    startup();
    call_begin_maintenance(operation);
}

EXPORT int malloc_trim(size_t padding)
{
    begin(OP_MALLOC_TRIM);
    int released = forward.malloc_trim(padding);
    RECORD_CALL();
    return released;
}

EXPORT struct mallinfo mallinfo(void)
{
    begin(OP_MALLINFO);
    struct mallinfo info = real.mallinfo();
    RECORD_CALL();
    return info;
}

EXPORT struct mallinfo2 mallinfo2(void)
{
    begin(OP_MALLINFO2);
    struct mallinfo2 info = real.mallinfo2();
    RECORD_CALL();
    return info;
}

EXPORT void malloc_stats(void)
{
    begin(OP_MALLOC_STATS);
    real.malloc_stats();
    record_and_return(NULL);
}

EXPORT int malloc_info(int options, FILE *stream)
{
    begin(OP_MALLOC_INFO);
    int result = real.malloc_info(options, stream);
    RECORD_CALL();
    return result;
}

EXPORT int mallopt(int parameter, int value)
{
    begin(OP_MALLOPT);
    int done = real.mallopt(parameter, value);
    RECORD_CALL();
    if (done)
        probes_on_mallopt(parameter, value);
    return done;
}
