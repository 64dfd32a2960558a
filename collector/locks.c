#include "collector/locks.h"
#include "collector/internal.h"

enum {
    /* In `uncharged`, the top bit of the count says that the lock is between two holders. */
    HANDOFF = 1 << (QUEUE_COUNT_BITS - 1),
    LOCK_THREAD_TRIES = 32,
    NOTED_ALLOCATING = 1,
};

struct capture_lock *lock_add(struct collector *collector, uintptr_t address)
{
    struct capture_lock *locks = collector->table->locks;
    unsigned known = lock_index(collector, address);
    if (known)
        return &locks[known];

    uint32_t index = pool_take(&collector->pools, SECTION_LOCKS, &collector->locks_used, 1);
    if (!index)
        return &locks[0];
    locks[index].address = address;
    for (unsigned at = hash_slot(address, LOCK_SLOT_BITS);; at = (at + 1) % (1 << LOCK_SLOT_BITS)) {
        uint64_t slot = 0;
        if (atomic_compare_exchange_strong(&collector->lock_slots[at], &slot,
                                           address << LOCK_INDEX_BITS | index))
            return &locks[index];
        if (slot >> LOCK_INDEX_BITS == address)
            return &locks[(uint16_t)slot];
    }
}

static uint64_t queue_of(unsigned count, uint64_t moment)
{
    return (count * moment << QUEUE_COUNT_BITS) + count;
}

static unsigned waiters_in(uint64_t uncharged)
{
    return queue_count(uncharged) % HANDOFF;
}

/* The queue once the lock has been seen held, at `now`. */
static uint64_t queue_held(uint64_t uncharged, uint64_t now)
{
    return uncharged & HANDOFF ? queue_of(waiters_in(uncharged), now) : uncharged;
}

void lock_join(struct capture_lock *lock, uint64_t now)
{
    lock->unfinished += queue_of(1, now);
    uint64_t queue = lock->uncharged;
    while (!atomic_compare_exchange_weak(&lock->uncharged, &queue,
                                         queue_held(queue, now) + queue_of(1, now)))
        continue;
}

/* The thread that leaves is the new holder, so the others' charge starts afresh. */
void lock_leave(struct capture_lock *lock, uint64_t joined, uint64_t now)
{
    lock->unfinished -= queue_of(1, joined);
    uint64_t queue = lock->uncharged;
    while (!atomic_compare_exchange_weak(&lock->uncharged, &queue,
                                         queue_of((waiters_in(queue) - 1) % HANDOFF, now)))
        continue;
}

void lock_count_wait(struct capture_lock *lock, uint64_t wait_ns)
{
    lock->wait_ns += wait_ns;
    counter_raise(&lock->max_wait_ns, wait_ns);
    lock->count++;
}

void lock_count_wake(struct capture_lock *lock, uint64_t wake_ns)
{
    lock->wake_ns += wake_ns;
    lock->wake_count++;
}

bool lock_is_in_handoff(const struct capture_lock *lock)
{
    return atomic_load_explicit(&lock->uncharged, memory_order_relaxed) & HANDOFF;
}

void lock_seen_held(struct capture_lock *lock, uint64_t now)
{
    uint64_t queue = lock->uncharged;
    while (queue & HANDOFF &&
           !atomic_compare_exchange_weak(&lock->uncharged, &queue, queue_held(queue, now)))
        continue;
}

struct lock_charge lock_release(struct capture_lock *lock, uint64_t now)
{
    uint64_t queue = lock->uncharged;
    do {
        if (queue & HANDOFF || !waiters_in(queue))
            return (struct lock_charge){0};
    } while (!atomic_compare_exchange_weak(&lock->uncharged, &queue, queue | HANDOFF));
    return (struct lock_charge){.wait_ns = queue_elapsed(queue, now), .waiters = waiters_in(queue)};
}

void lock_note_thread(struct collector *collector, struct capture_lock *lock, uint32_t thread,
                      bool allocating)
{
    uint64_t key = ((uint64_t)(lock - collector->table->locks + 1) << 32 | thread) << 1;
    unsigned first = hash_slot(key, LOCK_THREAD_SLOT_BITS);

    for (unsigned i = 0; i < LOCK_THREAD_TRIES; i++) {
        _Atomic uint64_t *slot =
            &collector->lock_threads[(first + i) % (1 << LOCK_THREAD_SLOT_BITS)];
        uint64_t noted = atomic_load_explicit(slot, memory_order_relaxed);
        if (!noted && atomic_compare_exchange_strong(slot, &noted, key)) {
            lock->threads++;
            noted = key;
        }
        if (noted == key && allocating) {
            atomic_store_explicit(slot, key | NOTED_ALLOCATING, memory_order_relaxed);
            lock->allocating_threads++;
        }
        if ((noted & ~(uint64_t)NOTED_ALLOCATING) == key)
            return;
    }
}
