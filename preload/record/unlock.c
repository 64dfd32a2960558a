/* What a probe calls when it sees an unlock. */
#include "preload/record/record.h"

#include <linux/futex.h>

#define CAUSED_MAX_NS ((UINT64_C(1) << 56) - 1)

static uint64_t moment_of(uint64_t ticks)
{
    struct thread *thread = thread_get();

    thread_renew(thread, ticks);
    return thread_moment(thread, ticks);
}

static void add_event(const struct unlock *unlock, bool is_wake)
{
    struct event event =
        event_in_call(ROLE_HOLDER, 0, unlock->ticks, is_wake ? ticks_now() : unlock->ticks);

    event.lock = unlock->lock;
    event.is_wake = is_wake;
    event.caused_ns = unlock->charge.wait_ns & CAUSED_MAX_NS;
    if (event.caused_ns) {
        event.own_parts = hold_own_parts(unlock->ticks, unlock->charge.hold_ns) & HOLD_UNJUDGED;
        event.was_in_kernel = hold_was_in_kernel(unlock->ticks, unlock->charge.hold_ns);
    }
    event.hold_ns = (float)unlock->charge.hold_ns;
    event.weight = unlock->charge.weight % (2 * WEIGHT_MAX);
    record_event(event);
}

void unlock_before_wake(struct unlock *unlock, const void *lock)
{
    struct charge_state *charges = contended_lock(lock);

    *unlock = (struct unlock){0};
    if (!charges)
        return;
    unlock->lock = (uintptr_t)lock;
    unlock->ticks = ticks_now();
    if (!charge_has_sleepers(charges) && !charge_has_samples(charges))
        return;
    uint64_t now = moment_of(unlock->ticks);
    /* If the last hand-off has not ended, the thread that was woken then has still not run. */
    if (!charge_is_in_handoff(charges))
        charge_note_wake(charges, now);
    charge_take_exact(charges, now, &unlock->charge);
    charge_take_samples(charges, now, &unlock->charge);
}

void unlock_after_wake(const struct unlock *unlock)
{
    if (unlock->lock)
        add_event(unlock, true);
}

void unlock_and_wake_one(atomic_int *lock)
{
    struct unlock unlock;

    unlock_before_wake(&unlock, lock);
    arch_syscall(SYS_futex, (long)lock, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
    unlock_after_wake(&unlock);
}

void unlock_note_inherited(uintptr_t lock)
{
    const struct charge_state *charges = contended_lock((void *)lock);

    this_thread.inherited.lock = lock;
    this_thread.inherited.ns = charges ? charge_spin_ns(charges) : 0;
}

static uint64_t less_inherited(uintptr_t lock, uint64_t spin_ns)
{
    if (this_thread.inherited.lock != lock)
        return spin_ns;
    this_thread.inherited.lock = 0;
    return saturated_difference(spin_ns, this_thread.inherited.ns);
}

void unlock_before_mutex(struct mutex_unlock *unlock, const void *lock, uint64_t held_ticks)
{
    struct charge_state *charges = contended_lock(lock);

    *unlock = (struct mutex_unlock){0};
    if (!charges)
        return;
    *unlock = (struct mutex_unlock){(uintptr_t)lock, ticks_now(), held_ticks,
                                    queue_load(&charges->exact), charge_spin_ns(charges)};
    if (!unlock->sleepers.count)
        return;
    /* Afterwards would be too late: the sleeper may run before this thread does again. */
    uint64_t now = moment_of(unlock->ticks);
    /* Had a sleeper run before this hold, it would have taken the lock or caused another wake. */
    if (held_ticks)
        lock_count_ready(session.collector, charges, 0, thread_moment(&this_thread, held_ticks));
    charge_note_wake(charges, now);
}

void unlock_after_mutex(const struct mutex_unlock *held)
{
    struct charge_state *charges = held->lock ? contended_lock((void *)held->lock) : NULL;
    if (!charges)
        return;

    struct unlock unlock = {.lock = held->lock, .ticks = held->ticks};
    uint64_t now = moment_of(held->ticks);
    /* Sleepers that an earlier unlock failed to wake are charged only for this hold. */
    uint64_t limit_ns = held->held_ticks
                            ? ticks_elapsed_ns(&this_thread.scale, held->held_ticks, held->ticks)
                            : UINT64_MAX;
    unlock.charge = charge_of(held->sleepers, now, limit_ns);
    /* The thread that was woken may have had the lock by now, so the earlier reading counts. */
    if (held->spin_ns) {
        charge_take_samples(charges, now, &(struct charge){0});
        unlock.charge.wait_ns += less_inherited(held->lock, held->spin_ns);
        unlock.charge.weight = 1;
    }
    this_thread.inherited.lock = 0;
    add_event(&unlock, true);
}

void unlock_charge_spinning(const void *lock, struct charge_state *charges)
{
    struct unlock unlock = {.lock = (uintptr_t)lock, .ticks = ticks_now()};

    charge_take_samples(charges, moment_of(unlock.ticks), &unlock.charge);
    unlock.charge.wait_ns = less_inherited(unlock.lock, unlock.charge.wait_ns);
    if (unlock.charge.wait_ns)
        add_event(&unlock, false);
}
