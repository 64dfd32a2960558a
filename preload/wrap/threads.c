/* The calls that start threads and unload code. dlopen() is left alone: it looks at its caller to
 * know where to search. */
#include <dlfcn.h>

#include "preload/libc/real.h"
#include "preload/probes/probes.h"
#include "preload/startup.h"
#include "preload/state/call.h"
#include "preload/state/session.h"
#include "preload/unwind/rule_cache.h"

static void before_thread(const void *routine)
{
    bool in_allocator = call.state != 0;

    startup_for_threads();
    if (!in_allocator)
        probes_query(routine);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    before_thread(routine);
    /* Counted first, as the thread may end the process before we return. */
    session_count_threads(1);
    int error = real.pthread_create(thread, attributes, routine, argument);
    if (error)
        session_count_threads(-1);
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    before_thread(routine);
    session_count_threads(1);
    int result = real.thrd_create(thread, routine, argument);
    if (result != thrd_success)
        session_count_threads(-1);
    return result;
}

EXPORT int dlclose(void *handle)
{
    startup();
    rule_cache_unload_begin();
    int result = real.dlclose(handle);
    rule_cache_unload_end();
    return result;
}
