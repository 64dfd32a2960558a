/* Events wait in thread-local memory until the wrapper returns, and then get their stack. */
#ifndef PRELOAD_RECORD_RECORD_H
#define PRELOAD_RECORD_RECORD_H

#include <stdbool.h>

#include "arch.h"
#include "collector/capture.h"
#include "preload/state/call.h"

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

/* Records the pending events under the stack that starts at `caller`. Leaves errno alone. */
void record_pending(struct registers caller);

/* The same, starting at its own return address. Returns `result`. */
void *record_pending_and_return(void *result);

/* Ends the call and records its events. A wrapper must return straight after it: it then becomes a
 * tail call, and the wrapper needs no frame pointer. */
static ALWAYS_INLINE void *record_and_return(void *result)
{
    call.state = 0;
    return unlikely(call.pending) ? record_pending_and_return(result) : result;
}

/* The same for a wrapper that returns a number or a struct. It costs a frame pointer. */
#define RECORD_CALL()                                                                              \
    do {                                                                                           \
        call.state = 0;                                                                            \
        if (unlikely(call.pending))                                                                \
            record_pending(CALLER_REGISTERS());                                                    \
    } while (0)

#endif
