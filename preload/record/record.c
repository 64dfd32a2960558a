/* From events to the collector: gives them their stack and their thread. */
#include "preload/record/record.h"

#include "collector/locks.h"
#include "preload/state/observer.h"
#include "preload/state/thread.h"
#include "preload/unwind/walk.h"

#define LONG_HOLD_NS MILLISECOND

THREAD_LOCAL struct event pending_events[PENDING_MAX];

static ALWAYS_INLINE struct sample sample_of(struct thread *thread, const struct event *event,
                                             uint32_t stack)
{
    struct sample sample = {.stack = stack,
                            .role = event->role,
                            .operation = event->operation,
                            .size_class = event->size_class,
                            .end_ns = event->end_ns,
                            .wait_ns = event->wait_ns,
                            .foreign_ns = event->is_foreign ? event->wait_ns : 0,
                            .wake_ns = event->wake_ns};

    if (event->role == ROLE_HOLDER) {
        /* The waiters' mean: the hold was at least that long. */
        sample.hold_ns = event->waiters > 1 ? event->wait_ns / event->waiters : event->wait_ns;
        if (sample.hold_ns >= LONG_HOLD_NS && thread_may_have_lost_cpu(thread, sample.hold_ns))
            sample.preempted_ns = event->wait_ns;
        else if (sample.hold_ns >= LONG_HOLD_NS)
            sample.long_ns = event->wait_ns;
    }
    return sample;
}

/* Outside a wrapper the operation is unknown, and may be an allocation. */
static bool may_allocate(const struct event *event)
{
    return event->operation == OP_NONE || operation_has(event->operation, OPERATION_ALLOCATES);
}

static NOINLINE void note_thread(struct collector *collector, struct thread *thread,
                                 const struct event *event)
{
    lock_note_thread(collector, event->lock, thread->number, may_allocate(event));
    thread->noted_lock[may_allocate(event)] = event->lock;
    if (operation_has(event->operation, OPERATION_ALLOCATES) &&
        !operation_has(event->operation, OPERATION_CHOOSES_ARENA))
        thread->home_arena = event->lock->arena;
}

static ALWAYS_INLINE void record(const struct event *events, unsigned count, struct registers from,
                                 unsigned flags)
{
    struct collector *collector = session.collector;
    if (unlikely(!collector))
        return;

    struct thread *thread = thread_get();
    unsigned lane = collector_enter(collector, thread->lane);
    uint32_t stack = walk_stack(collector, lane, &from, flags);

    for (const struct event *event = events; event < events + count; event++) {
        struct sample sample = sample_of(thread, event, stack);
        /* A long hold is judged against the counters from before it, so a wait that precedes one
         * in the same call must not refresh them. */
        if (event == events + count - 1 || !thread->usage.at_ns)
            thread_refresh(thread, event->end_ns);
        sample.thread_name = (uint16_t)thread->name_index;
        collector_add(collector, lane, &sample);

        if (event->lock != thread->noted_lock[may_allocate(event)])
            note_thread(collector, thread, event);
        if (observer && !(flags & STACK_INSIDE) && event->role == ROLE_WAITER)
            observer->on_wait(event->lock, event->operation, from.ip);
    }
    collector_leave(collector, lane);
    thread->lane = lane == LANE_SHARED ? thread->number + (uint32_t)events->end_ns : lane;
}

static ALWAYS_INLINE void record_pending_from(struct registers caller)
{
    unsigned count = call.pending;
    call.pending = 0;
    record(pending_events, count, caller, 0);
}

void record_pending(struct registers caller)
{
    record_pending_from(caller);
}

NOINLINE void *record_pending_and_return(void *result)
{
    record_pending_from(CALLER_REGISTERS());
    return result;
}

NOINLINE void record_here(struct event event)
{
    record(&event, 1, CALLER_REGISTERS(), STACK_INSIDE);
}
