/* Events wait in thread-local memory until the wrapper returns, and then get their stack. */
#ifndef PRELOAD_RECORD_RECORD_H
#define PRELOAD_RECORD_RECORD_H

#include <stdbool.h>

#include "collector/capture.h"
#include "preload/arch/arch.h"
#include "preload/state/allocator.h"
#include "preload/state/call.h"

/* A wait, a release or some system calls that have not been counted yet. It holds no pointer into
 * the table, which a forked child lacks. */
struct event {
    /* Of the wait, or of waking the waiters. For system calls, they are as far apart as the calls
     * took in all. */
    uint64_t start_ticks, end_ticks;
    union {
        struct { /* of a wait or a release; see struct charge for the rest */
            uintptr_t lock;
            uint64_t caused_ns : 56;
            uint64_t own_parts : 7; /* these two are as in hold.h */
            uint64_t was_in_kernel : 1;
        };
        struct { /* of system calls */
            uint64_t released_bytes, max_ticks;
        };
    };
    union {
        float hold_ns;
        uint32_t calls;
    };
    unsigned operation : 8;
    unsigned role : 4;
    unsigned allocator : 4;  /* its index; that of a release is its lock's */
    unsigned size_class : 5; /* of the call, if that is known */
    unsigned weight : 9;
    bool is_wake : 1;    /* of a release: it went through the code that wakes sleepers */
    bool is_sampled : 1; /* of a wait: see struct sample */
};

enum {
    PENDING_MAX = 6 /* few, as a library that is opened later gets little static TLS */
};

extern HIDDEN THREAD_LOCAL struct event pending_events[PENDING_MAX];

/* In an attached host: called once a wrapper has recorded its events, outside the allocator. */
extern HIDDEN void (*record_after_call)(struct registers caller);

/* Has the lock's allocator name it, unless it has a name. */
void record_describe_lock(struct capture_lock *lock);

/* Records the pending events under a stack that starts inside the allocator. */
void record_here(void);

static ALWAYS_INLINE struct event event_in_call(unsigned role, unsigned allocator,
                                                uint64_t start_ticks, uint64_t end_ticks)
{
    unsigned size_class = call.state & CALL_SIZE
                              ? size_class_of(call.argument, allocators[0].facts.class_slack)
                              : SIZE_CLASS_UNKNOWN;
    return (struct event){.start_ticks = start_ticks,
                          .end_ticks = end_ticks,
                          .operation = call.state & CALL_OPERATION,
                          .role = role & 0xf,
                          .allocator = allocator % CAPTURE_ALLOCATORS,
                          .size_class = size_class % SIZE_CLASSES};
}

/* Keeps an event for later. It writes nothing shared, unless there is no room for it. */
static ALWAYS_INLINE void record_event(struct event event)
{
    if (unlikely(call.pending == PENDING_MAX))
        record_here();
    pending_events[call.pending] = event;
    call.pending++;
}

/* For a probe, while the thread doesn't hold the lock that it is about to wait for. */
static ALWAYS_INLINE void record_make_room(void)
{
    if (unlikely(call.pending >= PENDING_MAX - 1))
        record_here();
}

/* Whether there are events that no wrapper will record, as at a thread's exit, in fork(), and in an
 * allocator that is linked into the program. Their probe must call record_here() once the thread
 * has released the lock. */
static ALWAYS_INLINE bool record_is_left_to_probe(void)
{
    return unlikely(call.pending && !call.state);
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
