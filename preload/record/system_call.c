/* What a probe calls around an allocator's system call. */
#include "preload/record/record.h"

struct kernel_timer kernel_call_begin(const struct allocator *allocator, enum kernel_call kind)
{
    struct kernel_timer timer = {allocator, kind, .is_early = !session.collector};

    if (!allocator)
        return timer;
    if (!timer.is_early)
        hold_before_kernel_call(ticks_now());
    timer.start = timer.is_early ? os_clock_ns(CLOCK_MONOTONIC) : ticks_now();
    return timer;
}

static void count_early(const struct kernel_timer *timer, uint64_t returned_bytes)
{
    uint64_t ns = os_clock_ns(CLOCK_MONOTONIC) - timer->start;

    unthreaded_add(&(struct sample){.role = (uint8_t)(ROLE_KERNEL + timer->call),
                                    .weight = 1,
                                    .wait_ns = ns,
                                    .max_ns = ns,
                                    .returned_bytes = returned_bytes});
    call_end_slowly();
}

/* malloc_trim() may make thousands of calls under a lock, so those of a kind share one event. */
static struct event *pending_event_like(struct event wanted)
{
    for (struct event *event = pending_events; event < pending_events + call.pending; event++)
        if (event->role == wanted.role && event->allocator == wanted.allocator)
            return event;
    record_event(wanted);
    return &pending_events[call.pending - 1];
}

void kernel_call_end(const struct kernel_timer *timer, uint64_t returned_bytes)
{
    if (!timer->allocator)
        return;
    if (timer->is_early) {
        count_early(timer, returned_bytes);
        return;
    }

    uint64_t end = ticks_now();
    uint64_t ticks = saturated_difference(end, timer->start);
    struct event *event =
        pending_event_like(event_in_call(ROLE_KERNEL + timer->call, timer->allocator->index, 0, 0));
    event->start_ticks = end - (event->end_ticks - event->start_ticks) - ticks;
    event->end_ticks = end;
    event->max_ticks = larger(ticks, event->max_ticks);
    event->returned_bytes += returned_bytes;
    event->calls++;
    hold_after_kernel_call(end - ticks, end);
    /* A lock may be held, but a stack walk takes less time than the call did. */
    if (record_is_left_to_probe())
        record_here();
}
