/* Each contended lock's record: who waits for it now, and which holder to charge for that.
 *
 * A holder is charged for the waiting between the moment when the lock is first seen held and its
 * release. From a release until it is seen held again, the waiters are being woken: that is the
 * hand-off, and nobody is charged for it.
 * Like the rest of the collector, all of this is safe from any thread and any signal handler. */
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
struct capture_lock *lock_add(struct collector *collector, uintptr_t address);

static inline bool lock_has_waiters(const struct capture_lock *lock)
{
    return queue_count(atomic_load_explicit(&lock->unfinished, memory_order_relaxed)) != 0;
}

/* A thread starts to wait, or stops. `now` is a moment of the capture. */
void lock_join(struct capture_lock *lock, uint64_t now);
void lock_leave(struct capture_lock *lock, uint64_t joined, uint64_t now);

void lock_count_wait(struct capture_lock *lock, uint64_t wait_ns);
void lock_count_wake(struct capture_lock *lock, uint64_t wake_ns);

/* Whether the lock was released, and nobody has seen it held since. */
bool lock_is_in_handoff(const struct capture_lock *lock);
void lock_seen_held(struct capture_lock *lock, uint64_t now);

struct lock_charge {
    uint64_t wait_ns; /* summed over the waiters */
    unsigned waiters;
};

/* The lock is being released. Returns the waiting that its holder caused. */
struct lock_charge lock_release(struct capture_lock *lock, uint64_t now);

/* Counts a thread among those that waited for the lock or held it, once. `thread` is any number
 * that only this thread ever has. The count stops rising near 200,000 pairs of a lock and a thread.
 */
void lock_note_thread(struct collector *collector, struct capture_lock *lock, uint32_t thread,
                      bool allocating);

#endif
