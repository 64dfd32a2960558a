#include "preload/record/wait.h"

#include <string.h>

#include "collector/common/text.h"
#include "preload/record/record.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"
#include "preload/state/thread.h"

/* A thread may free this many blocks of others, such as its arguments, before it counts as doing so
 * routinely. */
enum {
    INHERITED_BLOCKS = 16
};

void wait_measure_block(void)
{
    if (!(call.state & CALL_BLOCK))
        return;
    call.state &= CALL_OPERATION;
    size_t size = allocator.block_size ? allocator.block_size((void *)call.argument) : 0;
    if (size)
        call_begin(call.state | CALL_SIZE, size);
}

void lock_set_name(struct capture_lock *lock, unsigned arena, size_t block_bytes,
                   const char *format, ...)
{
    char name[sizeof lock->name] = {0};
    struct text text = TEXT_IN(name);
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    lock->arena = arena;
    lock->block_bytes = (uint32_t)block_bytes;
    memcpy(lock->name, name, sizeof name);
}

void wait_begin(struct wait *wait, const void *lock, lock_describer *describe, uint64_t start_ns)
{
    /* There is no session if this process's threads were all started without a wrapper. */
    if (unlikely(!session.collector))
        session_begin_late();
    *wait = (struct wait){0};
    if (unlikely(!session.collector))
        return;
    if (unlikely(!atomic_load_explicit(&session.has_waited, memory_order_relaxed)))
        session.has_waited = true;

    struct capture_lock *record = lock_add(session.collector, (uintptr_t)lock);
    wait->lock = record;
    wait->start_ns = start_ns > session.start_ns ? start_ns - session.start_ns : 0;
    if (!record->name[0] && record->address && describe && !(record->count & (record->count - 1)))
        describe(record);
}

void wait_continue(struct wait *wait)
{
    if (!wait->lock)
        return;
    if (!wait->is_queued)
        lock_join(wait->lock, wait->start_ns);
    else if (lock_is_in_handoff(wait->lock))
        lock_seen_held(wait->lock, session_now());
    wait->is_queued = true;
}

uint64_t wait_pause(struct wait *wait)
{
    uint64_t now = session_now();
    if (wait->is_queued)
        lock_leave(wait->lock, wait->start_ns, now);
    wait->is_queued = false;
    return now;
}

static uint8_t call_size_class(const struct capture_lock *lock)
{
    unsigned slack = allocator.facts.class_slack;
    if (call.state & CALL_SIZE)
        return (uint8_t)size_class_of(call.argument, slack);
    return lock->block_bytes ? (uint8_t)size_class_of(lock->block_bytes, slack)
                             : SIZE_CLASS_UNKNOWN;
}

static bool call_frees_foreign_block(const struct capture_lock *lock)
{
    if (!operation_has(call.state & CALL_OPERATION, OPERATION_FREES))
        return false;
    /* It has freed more than it can have allocated. */
    if (!call.allocations || call.frees > 2 * call.allocations + INHERITED_BLOCKS)
        return true;
    /* Its own blocks come from another arena. */
    uint32_t home = thread_get()->home_arena;
    return home && lock->arena && lock->arena != home;
}

static ALWAYS_INLINE struct event event_at(struct capture_lock *lock, enum role role,
                                           uint64_t end_ns)
{
    return (struct event){.lock = lock,
                          .role = (uint8_t)role,
                          .operation = call.state & CALL_OPERATION,
                          .size_class = call_size_class(lock),
                          .end_ns = end_ns};
}

void wait_end_at(struct wait *wait, uint64_t end_ns)
{
    struct capture_lock *lock = wait->lock;
    if (!lock)
        return;
    wait->lock = NULL;

    struct event event = event_at(lock, ROLE_WAITER, end_ns);
    event.wait_ns = end_ns - wait->start_ns;
    event.is_foreign = call_frees_foreign_block(lock);
    lock_count_wait(lock, event.wait_ns);
    record_event(event);
}

void wait_end(struct wait *wait)
{
    if (wait->lock)
        wait_end_at(wait, wait_pause(wait));
}

void release_begin(struct release *release, struct capture_lock *lock)
{
    release->lock = lock;
    if (lock) {
        release->at_ns = session_now();
        release->charge = lock_release(lock, release->at_ns);
    }
}

void release_end(const struct release *release)
{
    if (!release->lock)
        return;
    uint64_t wake_ns = session_now() - release->at_ns;
    lock_count_wake(release->lock, wake_ns);
    /* A thread that waited calls the wake function when it unlocks, even if nobody waits now. */
    if (!release->charge.wait_ns)
        return;

    struct event event = event_at(release->lock, ROLE_HOLDER, release->at_ns);
    event.wait_ns = release->charge.wait_ns;
    event.waiters = (uint16_t)release->charge.waiters;
    event.wake_ns = wake_ns;
    record_event(event);
}
