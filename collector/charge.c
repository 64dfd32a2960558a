/* Charges a lock's waiting to its holders. */
#include "collector/charge.h"

static struct queue *queue_for(struct charge_state *state, uint32_t weight)
{
    return weight == 1 ? &state->exact : &state->sampled;
}

static struct queue starting_at(uint64_t count, uint64_t now)
{
    count &= ~CHARGE_HANDOFF;
    return (struct queue){count, count * now};
}

/* The queue once the lock has been seen held, at `now`. */
static struct queue held_at(struct queue queue, uint64_t now)
{
    return queue.count & CHARGE_HANDOFF ? starting_at(queue.count, now) : queue;
}

static void add_while_held(struct queue *queue, int64_t weight, uint64_t since, uint64_t now)
{
    struct queue seen = queue_load(queue), next;
    do {
        next = held_at(seen, now);
        next.count += (uint64_t)weight;
        next.moments += (uint64_t)weight * since;
    } while (!queue_exchange(queue, &seen, next));
}

static void note_weight(struct charge_state *state, uint32_t weight)
{
    atomic_store_explicit(&state->sampled_weight, weight, memory_order_relaxed);
}

void charge_join(struct charge_state *state, uint32_t weight, uint64_t since, uint64_t now)
{
    add_while_held(queue_for(state, weight), weight, since, now);
    if (weight > 1)
        note_weight(state, weight);
    charge_seen_held(state, now);
}

void charge_seen_held(struct charge_state *state, uint64_t now)
{
    if (queue_load(&state->exact).count & CHARGE_HANDOFF)
        add_while_held(&state->exact, 0, now, now);
    if (queue_load(&state->sampled).count & CHARGE_HANDOFF)
        add_while_held(&state->sampled, 0, now, now);
}

void charge_leave(struct charge_state *state, uint32_t weight, uint64_t now)
{
    struct queue *queue = queue_for(state, weight);
    struct queue seen = queue_load(queue);
    while (!queue_exchange(queue, &seen, starting_at(seen.count - weight, now)))
        continue;
    charge_seen_held(state, now);
}

void charge_withdraw(struct charge_state *state, uint32_t weight, uint64_t since, uint64_t now)
{
    struct queue seen = queue_load(&state->sampled), next;
    do {
        struct queue held = held_at(seen, now);
        uint64_t owed_ns = queue_elapsed(held, now), own_ns = weight * (now - since);
        next = starting_at(held.count - weight, now);
        next.moments -= owed_ns > own_ns ? owed_ns - own_ns : 0;
    } while (!queue_exchange(&state->sampled, &seen, next));
}

void charge_add_spin(struct charge_state *state, uint32_t weight, uint64_t spin_ns)
{
    struct queue seen = queue_load(&state->sampled);
    while (!queue_exchange(&state->sampled, &seen,
                           (struct queue){seen.count, seen.moments - weight * spin_ns}))
        continue;
    note_weight(state, weight);
}

struct charge charge_of(struct queue exact, uint64_t now, uint64_t limit_ns)
{
    if (!exact.count || exact.count & CHARGE_HANDOFF)
        return (struct charge){0};
    uint64_t wait_ns = queue_elapsed(exact, now);
    uint64_t mean_ns = wait_ns / exact.count;
    if (mean_ns > limit_ns)
        return (struct charge){limit_ns * exact.count, limit_ns, 1};
    return (struct charge){wait_ns, mean_ns, 1};
}

/* A wake is its moment, in units of about a microsecond, above the number of waiters. */
enum {
    WAKE_UNIT_BITS = 10,
    WAKE_COUNT_BITS = 20,
    WAKE_COUNT_MAX = (1 << WAKE_COUNT_BITS) - 1,
};

static uint64_t wake_at(uint64_t moment)
{
    return moment >> WAKE_UNIT_BITS << WAKE_COUNT_BITS;
}

/* Negative if the wake came later. It is right even when the moments have wrapped. */
static int64_t since_wake_ns(uint64_t wake, uint64_t moment)
{
    return (int64_t)(wake_at(moment) - (wake & ~(uint64_t)WAKE_COUNT_MAX)) >>
           (WAKE_COUNT_BITS - WAKE_UNIT_BITS);
}

void charge_note_wake(struct charge_state *state, uint64_t now)
{
    uint64_t count = __atomic_load_n(&state->exact.count, __ATOMIC_RELAXED) +
                     __atomic_load_n(&state->sampled.count, __ATOMIC_RELAXED);

    atomic_store_explicit(&state->wake, wake_at(now) | (count & WAKE_COUNT_MAX),
                          memory_order_relaxed);
}

uint64_t charge_take_wake(struct charge_state *state, uint64_t from, uint64_t until)
{
    uint64_t wake = atomic_load_explicit(&state->wake, memory_order_relaxed);

    if (!wake || (from && since_wake_ns(wake, from) > 0) ||
        !atomic_compare_exchange_strong(&state->wake, &wake, 0))
        return 0;
    int64_t gap_ns = since_wake_ns(wake, until);
    return gap_ns < (int64_t)WAKE_UP_MAX_NS ? 0 : (uint64_t)gap_ns * (wake & WAKE_COUNT_MAX);
}

/* Returns the queue as it was, or an empty one if it has been taken already. */
static struct queue take(struct queue *queue)
{
    struct queue seen = queue_load(queue);
    do {
        if (seen.count & CHARGE_HANDOFF || (!seen.count && !seen.moments))
            return (struct queue){0};
    } while (!queue_exchange(queue, &seen,
                             (struct queue){seen.count ? seen.count | CHARGE_HANDOFF : 0, 0}));
    return seen;
}

void charge_take_exact(struct charge_state *state, uint64_t now, struct charge *charge)
{
    struct charge exact = charge_of(take(&state->exact), now, UINT64_MAX);
    if (exact.wait_ns)
        *charge = (struct charge){charge->wait_ns + exact.wait_ns, exact.hold_ns, 1};
}

void charge_take_samples(struct charge_state *state, uint64_t now, struct charge *charge)
{
    uint64_t wait_ns = queue_elapsed(take(&state->sampled), now);
    if (!wait_ns)
        return;
    charge->wait_ns += wait_ns;
    /* An unlock that exact waiters saw was not picked by chance, and stands only for itself. */
    if (!charge->weight) {
        uint32_t weight = atomic_load_explicit(&state->sampled_weight, memory_order_relaxed);
        charge->weight = weight ? weight : 1;
        /* It may be the sum for several threads, which must not pass for one long hold. */
        uint64_t each_ns = wait_ns / charge->weight;
        charge->hold_ns = each_ns < SAMPLED_WAIT_MAX_NS ? each_ns : SAMPLED_WAIT_MAX_NS;
    }
}
