/* The record of each lock that has had a wait. All of this is safe as collector.h says. */
#ifndef COLLECTOR_LOCKS_H
#define COLLECTOR_LOCKS_H

#include "collector/collector.h"
#include "collector/hash.h"

enum {
    LOCK_INDEX_BITS = 16 /* a slot holds a lock's address above its index */
};

static inline unsigned lock_index(struct collector *collector, uintptr_t address)
{
    /* There are twice as many slots as locks, so the search ends at an empty one. */
    for (unsigned at = hash_slot(address, LOCK_SLOT_BITS);; at = (at + 1) % (1 << LOCK_SLOT_BITS)) {
        /* Acquire pairs with the exchange in lock_add(). */
        uint64_t slot = atomic_load_explicit(&collector->lock_slots[at], memory_order_acquire);
        if (!slot || slot >> LOCK_INDEX_BITS == address)
            return (uint16_t)slot;
    }
}

/* Returns the record of a lock that has had a wait, or NULL. Writes nothing. */
static inline struct capture_lock *lock_find(struct collector *collector, uintptr_t address)
{
    unsigned index = lock_index(collector, address);
    return index ? &collector->table->locks[index] : NULL;
}

/* Returns the lock's record, new if need be, or record 0 if there is no room. */
struct capture_lock *lock_add(struct collector *collector, uintptr_t address, unsigned allocator);

static inline struct charge_state *lock_charges(struct collector *collector,
                                                const struct capture_lock *lock)
{
    return &collector->charges[lock - collector->table->locks];
}

/* The caller has entered `lane`. The first returns how many waits that lane had before. */
uint64_t lock_count_wait(struct collector *collector, unsigned lane, struct capture_lock *lock,
                         uint64_t wait_ns);
void lock_count_wake(struct collector *collector, unsigned lane, struct capture_lock *lock,
                     uint64_t wake_ns);

/* Adds what charge_take_wake() returns to the record of the lock that has these charges. */
void lock_count_ready(struct collector *collector, struct charge_state *charges, uint64_t from,
                      uint64_t until);

/* Counts a thread among those that waited for the lock or held it, once. `thread` is any number
 * that only this thread ever has. The count stops rising near 200,000 pairs of a lock and a thread.
 */
void lock_note_thread(struct collector *collector, struct capture_lock *lock, uint32_t thread,
                      bool allocating);

#endif
