#include "preload/probes/query.h"

#include <setjmp.h>

#include "preload/base/os.h"
#include "preload/libc/real.h"

#define PATIENCE_NS (5 * MILLISECOND)
#define PAUSE_NS (MILLISECOND / 50)

enum {
    TRIES_PER_PAUSE = 100,
};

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

/* It polls, so that nobody takes this for a wait of the host's, or has to wake it. */
bool query_try_lock(pthread_mutex_t *mutex)
{
    if (!query.may_abandon)
        return real.pthread_mutex_lock(mutex) == 0;

    uint64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    struct timespec pause = os_timespec(PAUSE_NS);
    for (unsigned tries = 1; real.pthread_mutex_trylock(mutex) != 0; tries++) {
        if (tries % TRIES_PER_PAUSE)
            continue;
        query.was_abandoned |= os_clock_ns(CLOCK_MONOTONIC) >= deadline_ns;
        if (query.was_abandoned)
            return false;
        SYSCALL(clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, NULL);
    }
    return true;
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
