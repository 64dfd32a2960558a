#include "bench/fake_wait.h"

#include "preload/record/wait.h"

EXPORT void *fake_whole_wait(const void *lock, size_t size)
{
    struct wait wait;

    call_begin_allocation(OP_MALLOC, size);
    wait_begin(&wait, lock, NULL, ticks_now());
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
    record_event(event_in_call((uintptr_t)lock, ticks - 20, ticks));
    RECORD_CALL();
    return NULL;
}
