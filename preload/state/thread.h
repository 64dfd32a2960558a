/* What the slow path knows of the calling thread. The fast path's part is in call.h. */
#ifndef PRELOAD_STATE_THREAD_H
#define PRELOAD_STATE_THREAD_H

#include "collector/capture.h"
#include "collector/common/attributes.h"
#include "preload/state/session.h"

#define SHORT_WAIT_NS UINT64_C(50000)

enum {
    /* Above this many short waits a second, a thread tells the holder of only so many of them. */
    EXACT_WAITS_PER_SECOND = 10000,
    SAMPLES_PER_SECOND = 2000,
    WEIGHT_MAX = 256,
};

/* The scheduler's counters, as they were at one moment. */
struct usage {
    uint64_t at_ns; /* 0 if they were never read */
    uint64_t cpu_ns;
    uint32_t sleeps, preemptions;
    bool is_forbidden; /* by a seccomp filter */
};

struct thread {
    uint32_t session; /* all else is stale unless this is the session's id */
    uint32_t number;
    uint32_t lane;
    uint32_t home_arena; /* the `arena` of the last contended lock that it allocated under */
    uint32_t name_index;
    /* The last lock that lock_note_thread() was told of, by its argument `allocating`. */
    uintptr_t noted_lock[2];
    uintptr_t described; /* the last lock that a sleep tried to name */
    /* Spinning that was not yet charged when the thread got this lock: an earlier holder's doing.
     */
    struct {
        uintptr_t lock;
        uint64_t ns;
    } inherited;
    char name[CAPTURE_NAME_BYTES];
    struct usage usage;
    struct tick_scale scale;
    uint64_t renewal_ticks; /* when the scale and the weight are next renewed */
    uint32_t recent_waits;  /* the short ones, since they last were */
    uint32_t peak_rate;     /* of those, a second; it fades with time */
    uint32_t weight;        /* one in this many short waits tells the holder: a power of two */
    uint32_t random;
    /* Its latest run of an allocator's system calls, with little between them. */
    struct {
        uint64_t end_ticks, busy_ticks;
        uint64_t read_ns, cpu_ns; /* a moment just before some call, and its CPU time then */
    } kernel;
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

void thread_renew_now(struct thread *thread);

/* Call it before converting a reading of the ticks. About once a millisecond it reads the kernel's
 * clock, so it is not for a thread that holds a lock after a short wait. */
static inline void thread_renew(struct thread *thread, uint64_t ticks)
{
    /* The second test finds a counter that has started again. */
    if (unlikely(ticks > thread->renewal_ticks || ticks < thread->scale.ticks / 2))
        thread_renew_now(thread);
}

/* A reading of the ticks, as a moment of the capture. */
static inline uint64_t thread_moment(const struct thread *thread, uint64_t ticks)
{
    uint64_t ns = ticks_monotonic_ns(&thread->scale, ticks);
    return ns > session.start_ns ? ns - session.start_ns : 0;
}

/* The weight with which a wait that begins now tells the holder, or 0 if it doesn't. */
static inline uint32_t thread_draw_weight(struct thread *thread)
{
    thread->random = thread->random * 1664525 + 1013904223;
    return (thread->random >> 24) & (thread->weight - 1) ? 0 : thread->weight;
}

struct usage thread_usage_now(void);

void thread_refresh_now(struct thread *thread, uint64_t now);

/* Reads the name and the counters again, which takes three system calls, if they are stale. */
static inline void thread_refresh(struct thread *thread, uint64_t now)
{
    if (unlikely(now > thread->usage.at_ns + MILLISECOND || !thread->usage.at_ns))
        thread_refresh_now(thread, now);
}

#endif
