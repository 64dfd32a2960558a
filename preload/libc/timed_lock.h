/* Our own pthread_mutex_clocklock(), which glibc lacks before 2.30, and has outside libc before
 * 2.34. It may wait beyond its limit, so it is only for a caller that needs the mutex anyway. */
#ifndef PRELOAD_LIBC_TIMED_LOCK_H
#define PRELOAD_LIBC_TIMED_LOCK_H

#include "preload/elf/object.h"

/* Takes the library that has the functions for threads. Without one, no wait has a limit. */
void timed_lock_start(const struct object *threads);

#endif
