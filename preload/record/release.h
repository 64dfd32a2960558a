/* What a probe calls when it sees a lock being released. As safe as wait.h says. */
#ifndef RECORD_RELEASE_H
#define RECORD_RELEASE_H

#include "collector/locks.h"
#include "preload/record/record.h"
#include "preload/state/thread.h"

/* The charges of a lock that has had a wait, or NULL. It writes nothing. Don't keep the pointer
 * past the present hook: a forked child lacks the table. */
static inline struct charge_state *contended_lock(const void *lock)
{
    struct collector *collector = atomic_load_explicit(&session.collector, memory_order_acquire);
    unsigned index = collector ? lock_index(collector, (uintptr_t)lock) : 0;
    return index ? &collector->charges[index] : NULL;
}

struct release {
    uintptr_t lock; /* 0 if it has had no wait */
    uint64_t ticks;
    struct charge charge;
};

/* The lock is free, and the thread is about to wake its sleepers. */
void release_before_wake(struct release *release, const void *lock);
void release_after_wake(const struct release *release);

/* The same around a call that both frees the lock and wakes. The first runs with the lock held, so
 * it only reads, unless a thread sleeps on the lock. `held_ticks` is when the hold began, or 0 if
 * nobody slept on the lock then. */
struct held_release {
    uintptr_t lock;
    uint64_t ticks, held_ticks;
    struct queue sleepers;
    uint64_t spin_ns;
};

void release_before_unlock(struct held_release *release, const void *lock, uint64_t held_ticks);
void release_after_unlock(const struct held_release *release);

/* The thread has just got the lock, after telling its holder of its spinning. What that holder has
 * not taken must not be charged to this thread. It only reads. */
void release_note_inherited(uintptr_t lock);

void release_take_spinning(const void *lock, struct charge_state *charges);

/* The lock is free, and nobody had to be woken. */
static inline void release_to_spinners(const void *lock)
{
    struct charge_state *charges = contended_lock(lock);

    if (charges && unlikely(charge_has_samples(charges)))
        release_take_spinning(lock, charges);
    if (this_thread.inherited.lock == (uintptr_t)lock)
        this_thread.inherited.lock = 0;
}

#endif
