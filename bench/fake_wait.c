#include "bench/fake_wait.h"

#include "preload/record/record.h"
#include "preload/state/state.h"

EXPORT void *fake_whole_wait(const void *lock, size_t size)
{
    struct wait wait;

    call_begin_allocation(OP_MALLOC, size);
    wait_begin(&wait, lock, &allocators[0], ticks_now());
    wait_spin(&wait);
    wait_end(&wait, ticks_now());
    RECORD_CALL();
    return NULL;
}

EXPORT void *fake_finished_wait(const void *lock, size_t size)
{
    static THREAD_LOCAL uint64_t ticks;

    call_begin_allocation(OP_MALLOC, size);
    if (!ticks)
        ticks = ticks_now();
    struct event event = event_in_call(ROLE_WAITER, 0, ticks - 20, ticks);
    event.lock = (uintptr_t)lock;
    record_event(event);
    RECORD_CALL();
    return NULL;
}

EXPORT void fake_pin_weight(unsigned weight)
{
    struct thread *thread = thread_get();

    if (!thread->usage.at_ns) {
        thread_refresh_now(thread, 0);
        thread->random = thread->number; /* so that every run picks the same waits */
    }
    ticks_use_counter = true;
    thread->scale = (struct tick_scale){.ns = session.start_ns, .ns_per_tick = UINT64_C(1) << 32};
    thread->renewal_ticks = UINT64_MAX;
    thread->usage.at_ns = INT64_MAX;
    thread->weight = weight;
}

EXPORT void fake_pin_pick(bool is_picked)
{
    struct thread *thread = thread_get();
    struct thread ahead = *thread;

    while ((thread_draw_weight(&ahead) != 0) != is_picked)
        thread_draw_weight(thread);
}
