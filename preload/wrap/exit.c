/* libc's own calls of _exit() don't come here. exit/ending.c hooks those, where it can. */
#include "preload/exit/ending.h"
#include "preload/libc/real.h"
#include "preload/startup.h"

EXPORT void _exit(int status)
{
    startup();
    ending_exit();
    real._exit(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
