/* What a probe calls when it sees a wait, an unlock or a system call, and how that gets to the
 * collector. */
#ifndef PRELOAD_RECORD_RECORD_H
#define PRELOAD_RECORD_RECORD_H

#include <pthread.h>

#include "preload/base/coarse_clock.h"
#include "preload/state/call.h"
#include "preload/state/state.h"

/* record.c: Events wait in thread-local memory until the wrapper returns, and then get
 * their stack. */

/* A wait, an unlock, some system calls or CPU samples that have not been counted yet.
 * It holds no pointer into
 * the table, which a forked child lacks. */
struct event {
    /* Of the wait, or of waking the waiters. For system calls, they are as far apart as the calls
     * took in all. */
    uint64_t start_ticks, end_ticks;
    union {
        struct { /* of a wait or an unlock; see struct charge for the rest */
            uintptr_t lock;
            uint64_t caused_ns : 56;
            uint64_t own_parts : 7; /* see hold_own_parts() */
            uint64_t was_in_kernel : 1;
        };
        struct { /* of system calls */
            uint64_t returned_bytes, max_ticks;
        };
        struct { /* of CPU samples, whose number is in `calls` */
            float cpu_ns, longest_ns, system_share, locking_share;
        };
    };
    union {
        float hold_ns;
        uint32_t calls;
    };
    unsigned operation : 8;
    unsigned role : 4;
    unsigned allocator : 4;  /* its index; that of an unlock is its lock's */
    unsigned size_class : 5; /* of the call, if that is known */
    unsigned weight : 9;
    bool is_wake : 1;    /* of an unlock: it went through the code that wakes sleepers */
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
    call_end_slowly();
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

/* The fast path: what a wrapper does around the allocator. It makes no call and writes nothing
 * shared, unless there has been a timer tick or a probe has noted an event. */

/* These two return `passed`, so that a wrapper need not save it. The first is in cpu_sample.c. The
 * second ends the call, and records it under the stack that starts at its own return address. */
__attribute__((cold)) uintptr_t sample_before_call(uintptr_t passed);
void *record_pending_and_return(void *passed);

/* The same, for the stack that starts at `caller`. All three leave errno alone. */
void record_pending(struct registers caller);

static ALWAYS_INLINE bool call_is_eventful(void)
{
    return unlikely(*coarse_clock.word != call.clock);
}

/* Each of these returns the size or the block that it is given. */
static ALWAYS_INLINE uintptr_t call_begin(uint32_t state, uintptr_t argument)
{
    call_set(state, argument);
    return call_is_eventful() ? sample_before_call(argument) : argument;
}

static ALWAYS_INLINE size_t call_begin_allocation(enum operation operation, size_t size)
{
    call.allocations++;
    return call_begin(operation | CALL_SIZE, size);
}

static ALWAYS_INLINE void *call_begin_free(enum operation operation, void *block)
{
    call.frees += block != NULL;
    return (void *)call_begin(operation | CALL_BLOCK, (uintptr_t)block);
}

static ALWAYS_INLINE size_t call_begin_sized_free(enum operation operation, size_t size)
{
    call.frees++;
    return call_begin(operation | CALL_SIZE, size);
}

/* For a call that trims or inspects the heap. Those are few and may be long, so each is timed. */
static inline void call_begin_maintenance(enum operation operation)
{
    if (!coarse_clock.was_sought)
        call_end_slowly();
    call_begin(operation, 0);
    call.argument = coarse_clock.period_ns && !seccomp_filter_count ? ticks_now() : 0;
}

/* Ends the call and records its events. A wrapper must return straight after it: it then becomes a
 * tail call, and the wrapper needs no frame pointer. */
static ALWAYS_INLINE void *record_and_return(void *result)
{
    if (call_is_eventful())
        return record_pending_and_return(result);
    call.state = 0;
    return result;
}

/* The same for a wrapper that returns a number or a struct. It costs a frame pointer. */
#define RECORD_CALL()                                                                              \
    do {                                                                                           \
        if (call_is_eventful())                                                                    \
            record_pending(CALLER_REGISTERS());                                                    \
        call.state = 0;                                                                            \
    } while (0)

/* cpu_sample.c: Samples the CPU time inside wrapped calls. */

/* For a process with one thread, so that a short one need not look for the coarse clock. */
void sample_later(void);

void sample_after_fork(void);

/* Ends a call on the slow path, given its pending events. Returns true, and one more event, if a
 * timer tick found the thread inside it. */
bool sample_after_call(const struct event *pending, struct event *sample);

struct sample sample_of_cpu_event(const struct event *event);

/* unthreaded.c: A process with one thread is recorded only once that is worth it. Until then it
 * only adds up its system calls and CPU samples. */

/* Safe under the allocator's locks. */
void unthreaded_add(const struct sample *sample);

/* From outside the allocator. `cpu_ns` is the thread's, and `sampled_ns` is yet to be added. */
void unthreaded_begin_if_due(uint64_t cpu_ns, uint64_t sampled_ns);

/* wait.c: What a probe calls when it sees a wait.
 *
 * All of it is safe under the allocator's locks and in a signal handler, and leaves errno alone.
 * wait_begin() and wait_end() may run with the awaited lock held, so they only read the ticks and
 * write thread-local memory, unless the thread has slept. Whatever the holder must know is written
 * before that, while the thread has nothing better to do. */

/* For a lock_describer. `arena` and `block_bytes` are as in struct capture_lock. */
__attribute__((format(printf, 4, 5))) void lock_set_name(struct capture_lock *lock, unsigned arena,
                                                         size_t block_bytes, const char *format,
                                                         ...);

/* It holds no pointer into the table, which a forked child lacks. */
struct wait {
    uintptr_t lock; /* 0 if there is no wait */
    const struct allocator *allocator;
    uint64_t start_ticks;
    uint64_t charged_ticks; /* holders are charged for the wait up to here */
    uint64_t start_ns;      /* as it stands in the lock's unfinished waits */
    uint64_t due_ns;        /* when it is next to read the scheduler's counters */
    uint32_t session;       /* the id of the table that the next two refer to */
    bool is_unfinished;     /* it is among those */
    uint16_t queued_weight; /* with which it has joined the lock's charges, or 0 */
    uint16_t weight;        /* with which holders are charged for its first part, or 0 */
    bool has_weight;        /* that has been drawn */
    bool is_on_mutex;
    uint32_t spins;
};

/* `start_ticks` is the first failure. */
static inline void wait_begin(struct wait *wait, const void *lock,
                              const struct allocator *allocator, uint64_t start_ticks)
{
    *wait = (struct wait){.lock = (uintptr_t)lock,
                          .allocator = allocator,
                          .start_ticks = start_ticks,
                          .charged_ticks = start_ticks,
                          .weight = 1};
}

/* The thread has found the lock held again, and will go on spinning. */
void wait_spin(struct wait *wait);

/* Stands in for one sleep of a lock that sleeps almost at once, so that most of its sleeps are
 * short. `value` is the futex's. */
void wait_sleep_on(struct wait *wait, atomic_int *lock, int value);

/* These stand in for an allocator's sleep, and call wait_sleep(). The first is syscall() for a
 * futex's wait, and sets errno as that does. The second is `lock`, which is
 * pthread_mutex_lock(). */
long wait_on_futex(struct wait *wait, void *word, long operation, long value,
                   const struct timespec *limit, long bits);
int wait_on_mutex(struct wait *wait, pthread_mutex_t *mutex, int (*lock)(pthread_mutex_t *));

/* The thread has slept, and now finds the lock free or is about to try it. */
void wait_wake(struct wait *wait);

/* The thread has had the lock since `end_ticks`. */
void wait_end(struct wait *wait, uint64_t end_ticks);

/* Turns the block that the call is freeing into its size. The block must still be allocated. */
void wait_measure_block(void);

/* unlock.c: What a probe calls when it sees an unlock. As safe as the functions of wait.c. */

/* The charges of a lock that has had a wait, or NULL. It writes nothing. Don't keep the pointer
 * past the present hook: a forked child lacks the table. */
static inline struct charge_state *contended_lock(const void *lock)
{
    struct collector *collector = atomic_load_explicit(&session.collector, memory_order_acquire);
    unsigned index = collector ? lock_index(collector, (uintptr_t)lock) : 0;
    return index ? &collector->charges[index] : NULL;
}

struct unlock {
    uintptr_t lock; /* 0 if it has had no wait */
    uint64_t ticks;
    struct charge charge;
};

/* The lock is free, and the thread is about to wake its sleepers. */
void unlock_before_wake(struct unlock *unlock, const void *lock);
void unlock_after_wake(const struct unlock *unlock);

/* Both, and between them the host's own FUTEX_WAKE. */
void unlock_and_wake_one(atomic_int *lock);

/* The same around a call that both frees the lock and wakes. The first runs with the lock held, so
 * it only reads, unless a thread sleeps on the lock. `held_ticks` is when the hold began, or 0 if
 * nobody slept on the lock then. */
struct mutex_unlock {
    uintptr_t lock;
    uint64_t ticks, held_ticks;
    struct queue sleepers;
    uint64_t spin_ns;
};

void unlock_before_mutex(struct mutex_unlock *unlock, const void *lock, uint64_t held_ticks);
void unlock_after_mutex(const struct mutex_unlock *unlock);

/* The thread has just got the lock, after charging its spinning to the holder. What that holder has
 * not taken must not be charged to this thread. It only reads. */
void unlock_note_inherited(uintptr_t lock);

void unlock_charge_spinning(const void *lock, struct charge_state *charges);

/* The lock is free, and nobody had to be woken. */
static inline void unlock_without_wake(const void *lock)
{
    struct charge_state *charges = contended_lock(lock);

    if (charges && unlikely(charge_has_samples(charges)))
        unlock_charge_spinning(lock, charges);
    if (this_thread.inherited.lock == (uintptr_t)lock)
        this_thread.inherited.lock = 0;
}

/* system_call.c: What a probe calls around an allocator's system call. As safe as the functions of
 * wait.c. */

struct kernel_timer {
    const struct allocator *allocator; /* NULL if the call is not to be counted */
    enum kernel_call call;
    bool is_early; /* recording has not begun, and `start` is in nanoseconds, not ticks */
    uint64_t start;
};

struct kernel_timer kernel_call_begin(const struct allocator *allocator, enum kernel_call kind);
void kernel_call_end(const struct kernel_timer *timer, uint64_t returned_bytes);

/* scheduler_counters.c: What the scheduler has given each thread, at a few recent moments.
 *
 * No hook sees an uncontended lock being taken, so a holder can't read its counters as its hold
 * begins, and nobody knows which thread it is. A waiter that has slept for long therefore reads
 * those of every thread. All of this is as safe as the functions of wait.c, and moments are the
 * capture's. */

/* Longer than a tick of the kernel, whose timer then needs no reprogramming. */
#define SCHEDULER_READ_DELAY_NS (10 * MILLISECOND)

#define READY_UNKNOWN OS_NO_NUMBER

struct reading {
    uint64_t at_ns; /* 0 if there is no reading */
    uint64_t cpu_ns;
    uint64_t ready_ns; /* for which it could have run but had no CPU, or READY_UNKNOWN */
};

/* A forked child must forget what its parent read. */
void scheduler_begin_session(void);

/* For a waiter that has slept since `since`, and was to wake at `due`. Reads every thread, unless
 * that was done recently. Returns when the waiter is due again. */
uint64_t scheduler_read_all(uint64_t since, uint64_t due, uint64_t now);

struct own_readings {
    struct reading before, after; /* the nearest ones to a moment */
    struct reading now;
};

/* The calling thread's. The present one is kept for later. */
struct own_readings scheduler_read_self(uint64_t moment);

/* For how long, between two moments at which a lock had sleepers, they were overdue. That is the
 * only sign of a process that was stopped or frozen: the counters take it for sleep. */
uint64_t scheduler_overdue_ns(uint64_t from, uint64_t to);

/* hold.c: Why a hold took as long as it did. As safe as the functions of wait.c. */

enum {
    HOLD_PARTS = 64,
    HOLD_UNJUDGED = 127, /* it was short, or the kernel doesn't tell */
};

/* How many parts of a hold that has just ended were the thread's own doing. The rest may be the
 * scheduler's. A long hold costs some system calls. */
unsigned hold_own_parts(uint64_t end_ticks, uint64_t hold_ns);

/* Whether the allocator's system calls took half of it. */
bool hold_was_in_kernel(uint64_t end_ticks, uint64_t hold_ns);

/* Around each of those calls. */
void hold_before_kernel_call(uint64_t ticks);
void hold_after_kernel_call(uint64_t start_ticks, uint64_t end_ticks);

#endif
