#include "preload/libc/timed_lock.h"

#include <pthread.h>

#include "preload/base/numbers.h"
#include "preload/base/os.h"
#include "preload/elf/symbols.h"

static __typeof__(pthread_mutex_clocklock) *clocklock;
static __typeof__(pthread_mutex_timedlock) *timedlock;

void timed_lock_start(const struct object *threads)
{
    clocklock = object_find(threads, "pthread_mutex_clocklock");
    timedlock = object_find(threads, "pthread_mutex_timedlock");
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *until)
{
    if (clocklock)
        return clocklock(mutex, clock, until);
    if (!timedlock)
        return pthread_mutex_lock(mutex);

    uint64_t until_ns = (uint64_t)until->tv_sec * SECOND + (uint64_t)until->tv_nsec;
    uint64_t left_ns = excess(until_ns, os_clock_ns(clock));
    struct timespec date = os_timespec(os_clock_ns(CLOCK_REALTIME) + left_ns);
    return timedlock(mutex, &date);
}
