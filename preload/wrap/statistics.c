/* The calls that allocate nothing but take the arenas' locks, often for long. */
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/record/record.h"
#include "preload/startup.h"
#include "preload/wrap/forward.h"

static void begin(enum operation operation)
{
    startup();
    call_begin(operation, 0);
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
