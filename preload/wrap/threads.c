/* The calls that start threads, and that load and unload code. dlopen() is left alone: the loader
 * takes RUNPATH and $ORIGIN from its caller, and it returns only after the constructors
 * have run. */
#include <dlfcn.h>
#include <sys/auxv.h>

#include "preload/elf/elf.h"
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/startup.h"
#include "preload/state/state.h"
#include "preload/unwind/unwind.h"

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    startup_before_thread(routine);
    /* Counted first, as the thread may end the process before we return. */
    session_count_threads(1);
    int error = real.pthread_create(thread, attributes, routine, argument);
    if (error)
        session_count_threads(-1);
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    startup_before_thread(routine);
    session_count_threads(1);
    int result = real.thrd_create(thread, routine, argument);
    if (result != thrd_success)
        session_count_threads(-1);
    return result;
}

/* Returns the next hook. */
static void *before_first_constructor(void)
{
    struct object heapjam;

    startup_bind_calls(&heapjam);
    /* A constructor may install a filter. */
    if (!getauxval(AT_SECURE))
        sandbox_watch();
    return objects_find(LIBC_INIT_HOOK, &heapjam, NULL);
}

EXPORT void __gmon_start__(void);

/* See LIBC_INIT_HOOK. The first call comes while the program is loaded, and starts nothing. */
EXPORT void __gmon_start__(void)
{
    static void (*next)(void);
    static bool has_looked;

    if (!has_looked)
        next = before_first_constructor();
    has_looked = true;
    search_before_constructors((uintptr_t)__builtin_return_address(0));
    if (next)
        next();
}

/* A new namespace gets another libc, whose threads pass none of our wrappers. */
EXPORT void *dlmopen(Lmid_t namespace, const char *file, int mode)
{
    startup();
    if (namespace != LM_ID_BASE && file) {
        startup_for_threads();
        search_before_namespace(file);
    }
    /* This has to be a tail call: the loader takes RUNPATH and $ORIGIN from its caller. */
    return real.dlmopen(namespace, file, mode);
}

EXPORT int dlclose(void *handle)
{
    startup();
    search_before_unload(handle);
    rule_cache_unload_begin();
    int result = real.dlclose(handle);
    rule_cache_unload_end();
    search_after_unload();
    return result;
}
