/* The record of each lock that has had a wait. */
#include "collector/collector.h"

#include "collector/internal.h"

enum {
    LANE_LOCK_TRIES = 8,
    LOCK_THREAD_TRIES = 32,
    NOTED_ALLOCATING = 1,
};

struct capture_lock *lock_add(struct collector *collector, uintptr_t address, unsigned allocator)
{
    struct capture_lock *locks = collector->table->locks;
    unsigned known = lock_index(collector, address);
    if (known)
        return &locks[known];

    uint32_t index = pool_take(&collector->pools, SECTION_LOCKS, &collector->locks_used, 1);
    if (!index)
        return &locks[0];
    locks[index].address = address;
    locks[index].allocator = (uint8_t)allocator;
    for (unsigned at = hash_slot(address, LOCK_SLOT_BITS);; at = (at + 1) % (1 << LOCK_SLOT_BITS)) {
        uint64_t slot = 0;
        if (atomic_compare_exchange_strong(&collector->lock_slots[at], &slot,
                                           address << LOCK_INDEX_BITS | index))
            return &locks[index];
        if (slot >> LOCK_INDEX_BITS == address)
            return &locks[(uint16_t)slot];
    }
}

/* The lane's own counts for the lock, or the lock's if the lane has no room for them. */
static struct lock_counts *counts_for(struct capture_table *table, unsigned lane,
                                      struct capture_lock *lock)
{
    uint64_t key = (uint64_t)(lock - table->locks) + 1;

    for (unsigned i = 0; lane != LANE_SHARED && i < LANE_LOCK_TRIES; i++) {
        struct capture_lane_lock *item = &table->lanes[lane].locks[(key + i) % CAPTURE_LANE_LOCKS];
        uint64_t present = atomic_load_explicit(&item->lock, memory_order_relaxed);
        if (present == key)
            return &item->counts;
        if (!present) {
            /* A lane whose latest moment is 0 counts as unused. */
            counter_raise(&table->lanes[lane].latest_ns, 1, true);
            /* Release pairs with a reader's acquire, which then sees the lock's record. */
            atomic_store_explicit(&item->lock, key, memory_order_release);
            return &item->counts;
        }
    }
    return &lock->counts;
}

uint64_t lock_count_wait(struct collector *collector, unsigned lane, struct capture_lock *lock,
                         uint64_t wait_ns)
{
    struct lock_counts *counts = counts_for(collector->table, lane, lock);
    uint64_t before = atomic_load_explicit(&counts->count, memory_order_relaxed);
    bool owned = counts != &lock->counts;

    counter_add(&counts->wait_ns, wait_ns, owned);
    counter_raise(&counts->max_wait_ns, wait_ns, owned);
    counter_add(&counts->count, 1, owned);
    return before;
}

void lock_count_wake(struct collector *collector, unsigned lane, struct capture_lock *lock,
                     uint64_t wake_ns)
{
    struct lock_counts *counts = counts_for(collector->table, lane, lock);
    bool owned = counts != &lock->counts;

    counter_add(&counts->wake_ns, wake_ns, owned);
    counter_add(&counts->wake_count, 1, owned);
}

void lock_count_ready(struct collector *collector, struct charge_state *charges, uint64_t from,
                      uint64_t until)
{
    counter_add(&collector->table->locks[charges - collector->charges].ready_ns,
                charge_take_wake(charges, from, until), false);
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
