/* In a running host, it is one of the host's own threads that asks an allocator about itself, and
 * it must not hang on a lock that is stuck. So the hooks abandon a question whose lock stays taken.
 * One thread at a time. Under a preload all of this only passes calls on. */
#ifndef PRELOAD_PROBES_QUERY_H
#define PRELOAD_PROBES_QUERY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "collector/common/attributes.h"

extern HIDDEN _Atomic pthread_t query_thread;

/* Starts a series of questions. Once one is abandoned, so are the rest. */
void query_begin(bool may_abandon);
bool query_was_abandoned(void);

/* The question may change nothing that its locks guard, as it can end at any of them. Returns false
 * if it was abandoned. */
bool query_ask(void (*question)(void *), void *argument);

/* The rest is for hooks. */
static inline bool query_is_asking(void)
{
    return HEAPJAM_ATTACHED && unlikely(query_thread) && query_thread == pthread_self();
}

/* Returns false if the mutex stays taken. Outside a series that may be abandoned, it waits. */
bool query_try_lock(pthread_mutex_t *mutex);

/* The first returns with the mutex locked, or not at all. Both keep a list for the third, which
 * unlocks those and ends the question. */
void query_lock(pthread_mutex_t *mutex);
void query_note_unlock(const pthread_mutex_t *mutex);
_Noreturn void query_abandon(void);

#endif
