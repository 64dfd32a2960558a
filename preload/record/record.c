/* From events to the collector: gives them their time, lock, stack and thread. */
#include "preload/record/record.h"

#include "preload/unwind/unwind.h"

enum {
    /* A thread may free this many blocks of others, such as its arguments, before it counts as
     * doing so routinely. */
    INHERITED_BLOCKS = 16
};

THREAD_LOCAL struct event pending_events[PENDING_MAX];
void (*record_after_call)(struct registers caller);

/* What the events of one call share. */
struct batch {
    struct collector *collector;
    struct thread *thread;
    unsigned lane;
    struct registers from;
    unsigned flags;
    bool has_stack;
    unsigned allocator; /* that the stack is marked with */
    uint32_t stack;
};

NOINLINE void record_describe_lock(struct capture_lock *lock)
{
    const struct allocator *allocator = &allocators[lock->allocator];

    if (lock->address && !lock->name[0] && allocator->describe)
        allocator->describe(allocator, lock);
}

/* The lock's `arena` if threads are spread over such arenas, and else 0: any thread's block may
 * come from jemalloc's oversize arena, or from one that the program made. */
static uint32_t automatic_arena(const struct capture_lock *lock)
{
    return lock->arena <= allocators[lock->allocator].facts.arena_limit ? lock->arena : 0;
}

/* An inference: no block says which thread allocated it. */
static bool frees_foreign_block(const struct thread *thread, const struct event *event,
                                const struct capture_lock *lock)
{
    if (!operation_has(event->operation, OPERATION_FREES))
        return false;
    /* It has freed more than it can have allocated. An attachment's counts lack its older blocks,
     * so there it must be at an arena that another thread allocates from, and has to itself. */
    if (!call.allocations || call.frees > 2 * call.allocations + INHERITED_BLOCKS)
        return !HEAPJAM_ATTACHED ||
               (automatic_arena(lock) && lock->arena != thread->home_arena &&
                atomic_load_explicit(&lock->allocating_threads, memory_order_relaxed) == 1 &&
                session_process()->threads <= allocators[lock->allocator].facts.arena_limit);
    /* Its own blocks come from another arena. */
    return thread->home_arena && automatic_arena(lock) && lock->arena != thread->home_arena;
}

/* Outside a wrapper the operation is unknown, and may be an allocation. */
static bool may_allocate(const struct event *event)
{
    return event->operation == OP_NONE || operation_has(event->operation, OPERATION_ALLOCATES);
}

static NOINLINE void note_thread(const struct batch *batch, const struct event *event,
                                 struct capture_lock *lock)
{
    struct thread *thread = batch->thread;

    lock_note_thread(batch->collector, lock, thread->number, may_allocate(event));
    thread->noted_lock[may_allocate(event)] = event->lock;
    if (operation_has(event->operation, OPERATION_ALLOCATES) &&
        !operation_has(event->operation, OPERATION_CHOOSES_ARENA) && automatic_arena(lock))
        thread->home_arena = lock->arena;
}

static ALWAYS_INLINE void add_sample(struct batch *batch, const struct event *event,
                                     unsigned allocator, struct sample *sample)
{
    if (!batch->has_stack || batch->allocator != allocator)
        batch->stack = walk_stack(batch->collector, batch->lane, &batch->from,
                                  batch->flags | allocator << STACK_ALLOCATOR_SHIFT);
    batch->has_stack = true;
    batch->allocator = allocator;
    sample->stack = batch->stack;
    sample->role = event->role;
    sample->operation = event->operation;
    collector_add(batch->collector, batch->lane, sample);
}

static ALWAYS_INLINE void add_lock_sample(struct batch *batch, const struct event *event,
                                          struct capture_lock *lock, struct sample *sample)
{
    unsigned allocator = event->role == ROLE_WAITER ? event->allocator : lock->allocator;

    sample->size_class = event->size_class;
    if (event->size_class == SIZE_CLASS_UNKNOWN && lock->block_bytes)
        sample->size_class =
            (uint8_t)size_class_of(lock->block_bytes, allocators[allocator].facts.class_slack);
    add_sample(batch, event, allocator, sample);
    if (event->lock != batch->thread->noted_lock[may_allocate(event)])
        note_thread(batch, event, lock);
}

static ALWAYS_INLINE void record_wait(struct batch *batch, const struct event *event,
                                      struct capture_lock *lock)
{
    struct thread *thread = batch->thread;
    struct sample sample = {
        .thread_name = (uint16_t)thread->name_index,
        .is_sampled = event->is_sampled,
        .end_ns = thread_moment(thread, event->end_ticks),
        .wait_ns = ticks_elapsed_ns(&thread->scale, event->start_ticks, event->end_ticks),
    };
    /* A hook that was taken out and put in again may have kept a wait from before this
     * recording. */
    if (unlikely(sample.wait_ns > sample.end_ns)) {
        if (!sample.end_ns)
            return;
        sample.wait_ns = sample.end_ns;
    }
    uint64_t earlier = lock_count_wait(batch->collector, batch->lane, lock, sample.wait_ns);

    if (unlikely(!(earlier & (earlier - 1))))
        record_describe_lock(lock);
    sample.foreign_ns = frees_foreign_block(thread, event, lock) ? sample.wait_ns : 0;
    add_lock_sample(batch, event, lock, &sample);
    thread->recent_waits += sample.wait_ns < SHORT_WAIT_NS;
    if (unlikely(!atomic_load_explicit(&session.has_waited, memory_order_relaxed)))
        session.has_waited = true;
    if (unlikely(observer) && !(batch->flags & STACK_INSIDE))
        observer->on_wait(lock, event->operation);
}

static NOINLINE void record_holder(struct batch *batch, const struct event *event,
                                   struct capture_lock *lock, uint64_t wake_ns)
{
    struct sample sample = {.held_lock = (uint16_t)(lock - batch->collector->table->locks),
                            .weight = event->weight,
                            .wait_ns = event->caused_ns,
                            .max_ns = (uint64_t)event->hold_ns,
                            .wake_ns = wake_ns * event->weight};

    if (event->own_parts != HOLD_UNJUDGED) {
        sample.preempted_ns = sample.wait_ns * (HOLD_PARTS - event->own_parts) / HOLD_PARTS;
        sample.long_ns = sample.wait_ns - sample.preempted_ns;
    }
    if (event->was_in_kernel)
        sample.kernel_ns = sample.wait_ns - sample.preempted_ns;
    add_lock_sample(batch, event, lock, &sample);
}

static ALWAYS_INLINE void record_unlock(struct batch *batch, const struct event *event,
                                        struct capture_lock *lock)
{
    uint64_t wake_ns = 0;

    if (event->is_wake) {
        wake_ns = ticks_elapsed_ns(&batch->thread->scale, event->start_ticks, event->end_ticks);
        lock_count_wake(batch->collector, batch->lane, lock, wake_ns);
    }
    /* A thread that waited calls the wake function when it unlocks, even if nobody waits now. */
    if (event->caused_ns)
        record_holder(batch, event, lock, wake_ns);
}

static NOINLINE void record_kernel_calls(struct batch *batch, const struct event *event)
{
    const struct tick_scale *scale = &batch->thread->scale;
    struct sample sample = {
        .size_class = event->size_class,
        .weight = event->calls,
        .end_ns = thread_moment(batch->thread, event->end_ticks),
        .wait_ns = ticks_elapsed_ns(scale, event->start_ticks, event->end_ticks),
        .returned_bytes = event->returned_bytes,
        .max_ns = ticks_elapsed_ns(scale, 0, event->max_ticks),
    };
    add_sample(batch, event, event->allocator, &sample);
}

static NOINLINE void record_cpu_samples(struct batch *batch, const struct event *event)
{
    struct sample sample = sample_of_cpu_event(event);

    sample.end_ns = thread_moment(batch->thread, event->end_ticks);
    add_sample(batch, event, 0, &sample);
}

static ALWAYS_INLINE struct capture_lock *lock_of(struct collector *collector,
                                                  const struct event *event)
{
    struct capture_lock *known = lock_find(collector, event->lock);
    return likely(known) ? known : lock_add(collector, event->lock, event->allocator);
}

static ALWAYS_INLINE void record(struct registers from, unsigned flags)
{
    const struct event *end = pending_events + call.pending;
    struct collector *collector = session.collector;

    call.pending = 0;
    if (unlikely(end == pending_events || !collector))
        return;
    struct thread *thread = thread_get();
    struct batch batch = {.collector = collector, .thread = thread, .from = from, .flags = flags};
    thread_renew(thread, end[-1].end_ticks);
    uint64_t now = thread_moment(thread, end[-1].end_ticks);

    batch.lane = collector_enter(collector, thread->lane);
    thread_refresh(thread, now);
    for (const struct event *event = pending_events; event < end; event++) {
        if (event->role == ROLE_WAITER)
            record_wait(&batch, event, lock_of(collector, event));
        else if (event->role == ROLE_HOLDER)
            record_unlock(&batch, event, lock_of(collector, event));
        else if (event->role == ROLE_CPU)
            record_cpu_samples(&batch, event);
        else
            record_kernel_calls(&batch, event);
    }
    collector_leave(collector, batch.lane);
    if (likely(batch.lane != LANE_SHARED))
        thread->lane = batch.lane;
    if (HEAPJAM_ATTACHED && !(flags & STACK_INSIDE))
        record_after_call(from);
}

static ALWAYS_INLINE void end_call(void)
{
    struct event sample;

    if (unlikely(sample_after_call(pending_events, &sample)))
        record_event(sample);
}

void record_pending(struct registers caller)
{
    end_call();
    record(caller, 0);
}

NOINLINE void *record_pending_and_return(void *passed)
{
    end_call();
    record(CALLER_REGISTERS(), 0);
    return passed;
}

NOINLINE void record_here(void)
{
    record(CALLER_REGISTERS(), STACK_INSIDE);
}
