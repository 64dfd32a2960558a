/* mlockall(), which must not lock the library's tables. */
#include "preload/base/memory.h"

#include <errno.h>
#include <sys/mman.h>

#include "preload/libc/libc.h"
#include "preload/startup.h"

EXPORT int mlockall(int flags)
{
    startup();
    /* A sanitizer replaces it with one that locks nothing, since it maps terabytes. */
    if (!libc_contains((uintptr_t)real.mlockall))
        return real.mlockall(flags);

    long error = memory_lock_host(flags);
    if (error)
        errno = (int)-error;
    return error ? -1 : 0;
}
