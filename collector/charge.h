/* How much waiting to charge to a lock's holder.
 *
 * A holder is charged from the moment when the lock is first seen held until its unlock. From an
 * unlock until the lock is seen held again, the waiters are being woken: that is the hand-off, and
 * nobody is charged for it.
 *
 * Every write here moves a cache line between cores, so a thread that waits very often reports only
 * one in N of its short waits, with a weight of N. Those have a queue of their own, so that the
 * length of a hold is still known from the other. All of this is safe as collector.h says. */
#ifndef COLLECTOR_CHARGE_H
#define COLLECTOR_CHARGE_H

#include "collector/capture.h"

struct charge_state {
    /* In each, `count` is the sum of the weights, with CHARGE_HANDOFF. */
    alignas(CAPTURE_ALIGNMENT) struct queue exact;
    struct queue sampled;
    _Atomic uint32_t sampled_weight; /* of the last wait in `sampled` */
    _Atomic uint64_t wake;           /* see charge_note_wake() */
};

#define CHARGE_HANDOFF (UINT64_C(1) << 63)

/* A sampled wait becomes exact once it has slept this long without being woken. */
#define SAMPLED_WAIT_MAX_NS UINT64_C(500000)

/* A CPU that was idle runs a woken thread sooner than this. */
#define WAKE_UP_MAX_NS UINT64_C(250000)

struct charge {
    uint64_t wait_ns; /* summed over the waiters */
    uint64_t hold_ns; /* the hold was at least this long */
    uint32_t weight;  /* how many unlocks this one stands for */
};

/* These write nothing. */
static inline bool charge_has_sleepers(const struct charge_state *state)
{
    return __atomic_load_n(&state->exact.count, __ATOMIC_RELAXED) != 0;
}

static inline bool charge_has_samples(const struct charge_state *state)
{
    return __atomic_load_n(&state->sampled.count, __ATOMIC_RELAXED) ||
           __atomic_load_n(&state->sampled.moments, __ATOMIC_RELAXED);
}

/* What the waiters of a copy of the exact queue are owed, for a hold that took at most
 * `limit_ns`. */
struct charge charge_of(struct queue exact, uint64_t now, uint64_t limit_ns);

static inline bool charge_is_in_handoff(const struct charge_state *state)
{
    return (__atomic_load_n(&state->exact.count, __ATOMIC_RELAXED) |
            __atomic_load_n(&state->sampled.count, __ATOMIC_RELAXED)) &
           CHARGE_HANDOFF;
}

/* What spinners have added, and no unlock has taken yet. It writes nothing. */
static inline uint64_t charge_spin_ns(const struct charge_state *state)
{
    struct queue sampled = queue_load(&state->sampled);
    return sampled.count ? 0 : queue_elapsed(sampled, 0);
}

/* A thread has found the lock held at `now`, and will sleep. A weight of 1 is an exact wait. */
void charge_join(struct charge_state *state, uint32_t weight, uint64_t since, uint64_t now);

/* A thread has found the lock held, or is about to take it. Waits that were not picked call this
 * too, or those that were would be charged for fewer holds than exact ones. */
void charge_seen_held(struct charge_state *state, uint64_t now);

/* A thread that has joined has found the lock free, so the next hold starts now. */
void charge_leave(struct charge_state *state, uint32_t weight, uint64_t now);

/* A sampled wait has slept in vain since `since`, and is about to join as an exact one from that
 * moment. Its weighted time since then is taken back. */
void charge_withdraw(struct charge_state *state, uint32_t weight, uint64_t since, uint64_t now);

/* A thread has been spinning for this long, which the next unlock will be charged for. */
void charge_add_spin(struct charge_state *state, uint32_t weight, uint64_t spin_ns);

/* An unlock is about to wake a sleeper. This notes the moment, and how many threads are queued. */
void charge_note_wake(struct charge_state *state, uint64_t now);

/* The thread that was woken last had not run by `until`. Returns what that cost the threads that
 * were queued, if it was for want of a CPU. A wake counts once, and not if it was before `from`. */
uint64_t charge_take_wake(struct charge_state *state, uint64_t from, uint64_t until);

/* The lock has been unlocked. Each adds to `charge` what its holder owes to one of the queues. */
void charge_take_exact(struct charge_state *state, uint64_t now, struct charge *charge);
void charge_take_samples(struct charge_state *state, uint64_t now, struct charge *charge);

#endif
