#ifndef PRELOAD_RECORD_H
#define PRELOAD_RECORD_H

#include <stdbool.h>

#include "preload/call.h"

/* A wait or a release that has no stack yet. */
struct event {
    struct capture_lock *lock;
    uint64_t end_ns;
    uint64_t wait_ns; /* waited, or caused */
    uint64_t wake_ns;
    uint16_t waiters;
    uint8_t role, operation, size_class;
    bool is_foreign;
};

enum {
    PENDING_MAX = 12 /* one call can wait a dozen times */
};

extern HIDDEN THREAD_LOCAL struct event pending_events[PENDING_MAX];

/* Walks the stack from inside the allocator. */
void record_here(struct event event);

/* Leaves the event for the wrapper, if there is one and it has room. */
static ALWAYS_INLINE void record_event(struct event event)
{
    unsigned count = call.pending;
    if (likely(call.state && count < PENDING_MAX)) {
        pending_events[count] = event;
        call.pending = count + 1;
    } else {
        record_here(event);
    }
}

#endif
