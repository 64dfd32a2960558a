/* What a probe calls around an allocator's system call. */
#include "preload/record/record.h"

/* A process with one thread is not recorded, unless it has given back and faulted in this much, and
 * several times what it has ever had resident. Memory that was never touched costs nothing. */
#define EARLY_BYTES_MIN (UINT64_C(256) << 20)

enum {
    EARLY_PEAKS_MIN = 4
};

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

/* It asks the kernel only when the bytes have grown by a quarter. */
static bool is_time_to_begin(void)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < KERNEL_CALLS; i++)
        bytes += session.early_calls[i].returned_bytes;
    if (bytes < larger(EARLY_BYTES_MIN, session.early_check_bytes))
        return false;
    session.early_check_bytes = bytes + bytes / 4;

    struct process_usage usage = session_usage();
    bytes = smaller(bytes, usage.minor_faults * page_bytes());
    return bytes >= larger(EARLY_BYTES_MIN, EARLY_PEAKS_MIN * usage.peak_resident_bytes);
}

static void count_early(const struct kernel_timer *timer, uint64_t returned_bytes)
{
    struct sample *sum = &session.early_calls[timer->call];
    uint64_t ns = os_clock_ns(CLOCK_MONOTONIC) - timer->start;

    sum->role = (uint8_t)(ROLE_KERNEL + timer->call);
    sum->weight++;
    sum->wait_ns += ns;
    sum->max_ns = larger(ns, sum->max_ns);
    sum->returned_bytes += returned_bytes;
    /* An event with no role is not counted, but makes the wrapper begin the recording. */
    if (call.state && !session.has_begun && is_time_to_begin())
        record_event((struct event){.end_ticks = ticks_now()});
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
