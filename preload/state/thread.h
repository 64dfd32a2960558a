/* What the slow path knows of the calling thread. The fast path's part is in call.h. */
#ifndef PRELOAD_STATE_THREAD_H
#define PRELOAD_STATE_THREAD_H

#include "collector/capture.h"
#include "collector/common/attributes.h"
#include "preload/state/session.h"

/* The scheduler's counters, as they were at one moment. */
struct usage {
    uint64_t at_ns; /* 0 if they were never read */
    uint64_t cpu_ns;
    uint64_t sleeps, preemptions;
};

struct thread {
    uint32_t session; /* all else is stale unless this is the session's id */
    uint32_t number;
    uint32_t lane;
    uint32_t home_arena; /* the `arena` of the last contended lock that it allocated under */
    uint32_t name_index;
    /* The last lock that lock_note_thread() was told of, by its argument `allocating`. */
    const struct capture_lock *noted_lock[2];
    char name[CAPTURE_NAME_BYTES];
    struct usage usage;
    uint64_t run_delay_ns; /* at its last long hold */
};

extern HIDDEN THREAD_LOCAL struct thread this_thread;

void thread_register(void);

/* The session must have begun. */
static inline struct thread *thread_get(void)
{
    if (unlikely(this_thread.session != session.id))
        thread_register();
    return &this_thread;
}

void thread_refresh_now(struct thread *thread, uint64_t now);

/* Reads the name and the counters again, which takes three system calls, if they are stale. */
static inline void thread_refresh(struct thread *thread, uint64_t now)
{
    if (unlikely(now > thread->usage.at_ns + MILLISECOND || !thread->usage.at_ns))
        thread_refresh_now(thread, now);
}

/* After a long hold: whether the scheduler may have kept the thread off its CPU for half of it. */
bool thread_may_have_lost_cpu(struct thread *thread, uint64_t hold_ns);

#endif
