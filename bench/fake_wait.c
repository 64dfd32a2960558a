#include "bench/fake_wait.h"

#include "preload/record/record.h"
#include "preload/record/wait.h"

EXPORT void *fake_whole_wait(const void *lock, size_t size)
{
    struct wait wait;

    call_begin_allocation(OP_MALLOC, size);
    wait_begin(&wait, lock, NULL, os_clock_ns(CLOCK_MONOTONIC));
    wait_continue(&wait);
    wait_end(&wait);
    RECORD_CALL();
    return NULL;
}

EXPORT void *fake_finished_wait(const void *lock, size_t size)
{
    static THREAD_LOCAL uint64_t moment;
    static THREAD_LOCAL struct capture_lock *record;

    call_begin_allocation(OP_MALLOC, size);
    moment += 20; /* slower than the real clock, which decides when a thread is read afresh */
    if (!record)
        record = lock_add(session.collector, (uintptr_t)lock);
    record_event((struct event){.lock = record,
                                .role = ROLE_WAITER,
                                .operation = OP_MALLOC,
                                .size_class = 1,
                                .end_ns = moment,
                                .wait_ns = 20});
    RECORD_CALL();
    return NULL;
}
