#include "preload/wrap/forward.h"

#include "preload/libc/libc.h"
#include "preload/startup.h"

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
