/* Asks the allocators for their settings. */
#include "preload/probes/probes.h"

#include <setjmp.h>

#include "preload/libc/libc.h"
#include "preload/unwind/unwind.h"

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
    for (unsigned tries = 1; real.pthread_mutex_trylock(mutex) != 0; tries++) {
        if (tries % TRIES_PER_PAUSE)
            continue;
        query.was_abandoned |= os_clock_ns(CLOCK_MONOTONIC) >= deadline_ns;
        if (query.was_abandoned)
            return false;
        os_sleep(PAUSE_NS);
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

static bool is_there(const struct allocator *allocator)
{
    return module_is_permanent(allocator->object.map) || allocator_is_loaded(allocator);
}

static bool has_unread_settings(const struct allocator *allocator)
{
    return allocator->probe && allocator->probe->read_settings && !allocator->has_settings &&
           !allocator->is_unloaded;
}

/* A call may leave the thread a destructor in the allocator's library. If that can be unloaded,
 * only the main thread may call, and only if the library's constructors have left it one anyway. */
static bool needs_query(const struct allocator *allocator)
{
    return allocator->probe && allocator->probe->query && !allocator->is_queried &&
           !allocator->is_unloaded &&
           ((allocator->was_loaded_by_main_thread && libc_is_main_thread()) ||
            module_is_permanent(allocator->object.map));
}

static bool is_true_of_any(bool (*predicate)(const struct allocator *))
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++)
        if (predicate(&allocators[i]))
            return true;
    return false;
}

bool query_has_unread_settings(void)
{
    return is_true_of_any(has_unread_settings);
}

bool query_is_needed(void)
{
    return is_true_of_any(needs_query);
}

void query_read_settings(void)
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++) {
        struct allocator *each = &allocators[i];
        if (has_unread_settings(each) && is_there(each) &&
            (each->has_settings = each->probe->read_settings(each)))
            session_describe();
    }
}

void query_allocators(const void *routine)
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++) {
        struct allocator *each = &allocators[i];
        if (needs_query(each) && is_there(each) &&
            (each->is_queried = each->probe->query(each, routine)))
            session_describe();
    }
}
