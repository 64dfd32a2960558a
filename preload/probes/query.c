#include "preload/probes/query.h"

#include <setjmp.h>

#include "preload/base/os.h"
#include "preload/libc/real.h"

#define PATIENCE_NS (5 * MILLISECOND)

_Atomic pthread_t query_thread;

static struct {
    bool may_abandon, was_abandoned;
    jmp_buf start;
    pthread_mutex_t *held[16];
} query;

void query_begin(bool may_abandon)
{
    query.may_abandon = HEAPJAM_ATTACHED && may_abandon;
    query.was_abandoned = false;
}

bool query_was_abandoned(void)
{
    return query.was_abandoned;
}

bool query_ask(void (*question)(void *), void *argument)
{
    if (!HEAPJAM_ATTACHED || !query.may_abandon) {
        question(argument);
        return true;
    }
    if (!query.was_abandoned && _setjmp(query.start) == 0) {
        query_thread = pthread_self();
        question(argument);
    }
    query_thread = 0;
    return !query.was_abandoned;
}

bool query_try_lock(pthread_mutex_t *mutex)
{
    struct timespec until = os_timespec(os_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS);
    int error = query.may_abandon ? pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &until)
                                  : real.pthread_mutex_lock(mutex);

    query.was_abandoned |= error != 0;
    return !error;
}

void query_lock(pthread_mutex_t *mutex)
{
    size_t free = 0;

    while (free < LENGTH(query.held) && query.held[free])
        free++;
    if (free == LENGTH(query.held) || !query_try_lock(mutex))
        query_abandon();
    query.held[free] = mutex;
}

void query_note_unlock(const pthread_mutex_t *mutex)
{
    for (size_t i = 0; i < LENGTH(query.held); i++)
        if (query.held[i] == mutex)
            query.held[i] = NULL;
}

void query_abandon(void)
{
    for (size_t i = 0; i < LENGTH(query.held); i++) {
        if (query.held[i])
            real.pthread_mutex_unlock(query.held[i]);
        query.held[i] = NULL;
    }
    query.was_abandoned = true;
    _longjmp(query.start, 1);
}
