/* The calls that allocate nothing but take the arenas' locks, often for long. */
#include "preload/call.h"
#include "preload/probes/probe.h"
#include "preload/real.h"
#include "preload/startup.h"

static void begin(enum operation operation)
{
    startup();
    call_begin(operation, 0);
}

EXPORT int malloc_trim(size_t padding)
{
    begin(OP_MALLOC_TRIM);
    int released = real.malloc_trim(padding);
    CALL_END();
    return released;
}

EXPORT struct mallinfo mallinfo(void)
{
    begin(OP_MALLINFO);
    struct mallinfo info = real.mallinfo();
    CALL_END();
    return info;
}

EXPORT struct mallinfo2 mallinfo2(void)
{
    begin(OP_MALLINFO2);
    struct mallinfo2 info = real.mallinfo2();
    CALL_END();
    return info;
}

EXPORT void malloc_stats(void)
{
    begin(OP_MALLOC_STATS);
    real.malloc_stats();
    call_return(NULL);
}

EXPORT int malloc_info(int options, FILE *stream)
{
    begin(OP_MALLOC_INFO);
    int result = real.malloc_info(options, stream);
    CALL_END();
    return result;
}

EXPORT int mallopt(int parameter, int value)
{
    begin(OP_MALLOPT);
    int done = real.mallopt(parameter, value);
    CALL_END();
    if (done && parameter == M_ARENA_MAX && value > 0)
        glibc_note_arena_limit((unsigned)value);
    return done;
}
