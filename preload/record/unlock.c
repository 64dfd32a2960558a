/* What a probe calls when it sees a lock being released. */
#include "preload/record/record.h"

#include "collector/common/basics.h"

#define CAUSED_MAX_NS ((UINT64_C(1) << 56) - 1)

static uint64_t moment_of(uint64_t ticks)
{
    struct thread *thread = thread_get();

    thread_renew(thread, ticks);
    return thread_moment(thread, ticks);
}

static void add_event(const struct release *release, bool is_wake)
{
    struct event event =
        event_in_call(ROLE_HOLDER, 0, release->ticks, is_wake ? ticks_now() : release->ticks);

    event.lock = release->lock;
    event.is_wake = is_wake;
    event.caused_ns = release->charge.wait_ns & CAUSED_MAX_NS;
    if (event.caused_ns) {
        event.own_parts = hold_own_parts(release->ticks, release->charge.hold_ns) & HOLD_UNJUDGED;
        event.was_in_kernel = hold_was_in_kernel(release->ticks, release->charge.hold_ns);
    }
    event.hold_ns = (float)release->charge.hold_ns;
    event.weight = release->charge.weight % (2 * WEIGHT_MAX);
    record_event(event);
}

void release_before_wake(struct release *release, const void *lock)
{
    struct charge_state *charges = contended_lock(lock);

    *release = (struct release){0};
    if (!charges)
        return;
    release->lock = (uintptr_t)lock;
    release->ticks = ticks_now();
    if (!charge_has_sleepers(charges) && !charge_has_samples(charges))
        return;
    uint64_t now = moment_of(release->ticks);
    /* If the last hand-off has not ended, the thread that was woken then has still not run. */
    if (!charge_is_in_handoff(charges))
        charge_note_wake(charges, now);
    charge_take_exact(charges, now, &release->charge);
    charge_take_samples(charges, now, &release->charge);
}

void release_after_wake(const struct release *release)
{
    if (release->lock)
        add_event(release, true);
}

void release_note_inherited(uintptr_t lock)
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

void release_before_unlock(struct held_release *release, const void *lock, uint64_t held_ticks)
{
    struct charge_state *charges = contended_lock(lock);

    *release = (struct held_release){0};
    if (!charges)
        return;
    *release = (struct held_release){(uintptr_t)lock, ticks_now(), held_ticks,
                                     queue_load(&charges->exact), charge_spin_ns(charges)};
    if (!release->sleepers.count)
        return;
    /* Afterwards would be too late: the sleeper may run before this thread does again. */
    uint64_t now = moment_of(release->ticks);
    /* Had a sleeper run before this hold, it would have taken the lock or caused another wake. */
    if (held_ticks)
        lock_count_ready(session.collector, charges, 0, thread_moment(&this_thread, held_ticks));
    charge_note_wake(charges, now);
}

void release_after_unlock(const struct held_release *held)
{
    struct charge_state *charges = held->lock ? contended_lock((void *)held->lock) : NULL;
    if (!charges)
        return;

    struct release release = {.lock = held->lock, .ticks = held->ticks};
    uint64_t now = moment_of(held->ticks);
    /* Sleepers that an earlier release failed to wake are charged only for this hold. */
    uint64_t limit_ns = held->held_ticks
                            ? ticks_elapsed_ns(&this_thread.scale, held->held_ticks, held->ticks)
                            : UINT64_MAX;
    release.charge = charge_of(held->sleepers, now, limit_ns);
    /* The thread that was woken may have had the lock by now, so the earlier reading counts. */
    if (held->spin_ns) {
        charge_take_samples(charges, now, &(struct charge){0});
        release.charge.wait_ns += less_inherited(held->lock, held->spin_ns);
        release.charge.weight = 1;
    }
    this_thread.inherited.lock = 0;
    add_event(&release, true);
}

void release_take_spinning(const void *lock, struct charge_state *charges)
{
    struct release release = {.lock = (uintptr_t)lock, .ticks = ticks_now()};

    charge_take_samples(charges, moment_of(release.ticks), &release.charge);
    release.charge.wait_ns = less_inherited(release.lock, release.charge.wait_ns);
    if (release.charge.wait_ns)
        add_event(&release, false);
}
