/* The writer of a capture: a fixed hash table of stacks, sharded by size class.
 *
 * Unless its comment says otherwise, every function here is safe from any thread and from a signal
 * handler: it never allocates, blocks or fails, and only a table_reserver makes system calls. What
 * finds no room loses its detail and still counts in the totals. */
#ifndef COLLECTOR_COLLECTOR_H
#define COLLECTOR_COLLECTOR_H

#include <stddef.h>

#include "collector/charge.h"
#include "collector/hash.h"
#include "collector/layout.h"

/* Makes a part of the table safe to touch, or returns false. It may be called again for the same
 * part, and from any thread or signal handler. */
typedef bool table_reserver(void *start, size_t bytes);

struct pools {
    struct capture_table *table;
    table_reserver *reserve;                  /* NULL if all of the table may be touched */
    _Atomic uint32_t reserved[SECTION_COUNT]; /* the items at the start of each section */
};

/* Takes `amount` items from a section, of which `*used` are taken. Returns the index of the first,
 * or 0 if there is no room: no section gives out its item 0. */
uint32_t pool_take(struct pools *pools, enum capture_tag tag, _Atomic uint32_t *used,
                   uint32_t amount);

enum {
    /* A lane is a set of counters that one thread at a time may write without locked instructions.
     * This one is for threads that find the others taken. */
    LANE_SHARED = 0,

    STACK_BUCKET_BITS = 16,
    SHARD_BUCKET_BITS = 13,
    SIGHTING_SLOT_BITS = 15,
    LOCK_SLOT_BITS = 13,
    LOCK_THREAD_SLOT_BITS = 18,
};

/* What only the writer needs, to find things in the table. */
struct collector {
    struct capture_table *table;
    struct pools pools;

    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t stack_words_used;
    _Atomic uint32_t tallies_used;
    _Atomic uint32_t lane_tallies_used;
    _Atomic uint32_t locks_used;
    _Atomic uint32_t modules_used;
    _Atomic uint32_t path_bytes_used;
    _Atomic uint32_t allocators_used;

    struct {
        alignas(CAPTURE_ALIGNMENT) atomic_bool taken;
    } lanes[COLLECTOR_LANES];

    /* A hash table for each size class. They draw on one pool of tallies, because a program uses
     * only a few classes. */
    _Atomic uint32_t shards[SIZE_CLASSES][1 << SHARD_BUCKET_BITS];
    uint32_t next_tally[COLLECTOR_TALLIES];
    _Atomic uint32_t stack_buckets[1 << STACK_BUCKET_BITS];
    _Atomic uint64_t sightings[1 << SIGHTING_SLOT_BITS]; /* see count_sighting() */
    _Atomic uint64_t lock_slots[1 << LOCK_SLOT_BITS];
    struct charge_state charges[COLLECTOR_LOCKS];
    _Atomic uint64_t lock_threads[1 << LOCK_THREAD_SLOT_BITS]; /* see lock_note_thread() */
};

/* One wait, one unlock of a lock that others waited for, some system calls of one kind, or the CPU
 * samples of one call. */
struct sample {
    uint32_t stack; /* from collector_stack() */
    uint8_t role;
    uint8_t operation;
    uint8_t size_class;
    uint16_t thread_name; /* from collector_thread_name() */
    uint16_t held_lock;   /* of a holder: its lock's index */
    bool is_sampled;      /* of a wait: its holders were only sampled */
    uint32_t weight;      /* the events that it stands for; 0 counts as 1 */
    uint64_t end_ns;
    uint64_t wait_ns;
    union { /* these and the rest are as in enum sum */
        uint64_t foreign_ns, kernel_ns, returned_bytes, system_ns;
    };
    uint64_t max_ns; /* the hold, or the longest of the calls */
    union {
        uint64_t wake_ns, locking_ns;
    };
    uint64_t long_ns;
    uint64_t preempted_ns;
};

/* The collector and the table must be all zero, and no other thread may use them yet. The collector
 * touches no part of the table before `reserve` has agreed, unless that is NULL. Returns false if
 * the first parts were refused; the collector can then be given another table. */
bool collector_init(struct collector *collector, struct capture_table *table,
                    table_reserver *reserve);

static inline bool collector_try_enter(struct collector *collector, unsigned lane)
{
    /* Acquire pairs with the release in collector_leave(). */
    return !atomic_exchange_explicit(&collector->lanes[lane].taken, true, memory_order_acquire);
}

unsigned collector_enter_any(struct collector *collector, unsigned preferred);

/* Takes a lane for the caller alone, trying `preferred` first, or else returns LANE_SHARED. */
static inline unsigned collector_enter(struct collector *collector, unsigned preferred)
{
    uint32_t lanes =
        atomic_load_explicit(&collector->pools.reserved[SECTION_LANES], memory_order_relaxed);
    if (preferred - 1 < lanes - 1 && collector_try_enter(collector, preferred))
        return preferred;
    return collector_enter_any(collector, preferred);
}

static inline void collector_leave(struct collector *collector, unsigned lane)
{
    atomic_store_explicit(&collector->lanes[lane].taken, false, memory_order_release);
}

/* Returns the stack's number, or 0 if it found no room. As the table fills, a stack has to be seen
 * more and more often to get in, so there is still room for one that turns hot late. */
uint32_t collector_stack(struct collector *collector, const uint64_t *frames, unsigned depth,
                         unsigned flags);

void collector_add(struct collector *collector, unsigned lane, const struct sample *sample);

/* Stores what is known of the process's allocator with this index. */
void collector_set_allocator(struct collector *collector, unsigned index,
                             const struct capture_allocator *allocator);

/* The used part of a table, as the pieces of a compact capture with the same content. The pieces
 * point into the table, which may still be written to; copy them in order, by the rules in
 * docs/capture-format.md. */
struct capture_pieces {
    struct capture_header header;
    struct {
        const void *start;
        size_t bytes;
    } sections[SECTION_COUNT];
};

void collector_pieces(const struct collector *collector, struct capture_pieces *pieces);

/* The names that a capture keeps: of modules, and of threads. As safe as the above. */

/* Returns the module's index, or 0 if it found no room. Only one thread at a time may call it. */
unsigned collector_module(struct collector *collector, const char *path, const uint8_t *build_id,
                          size_t build_id_bytes, unsigned flags);

/* Returns the index for a name padded with zero bytes, and counts one more thread under it. */
unsigned collector_thread_name(struct collector *collector, const char name[CAPTURE_NAME_BYTES]);

/* locks.c: The record of each lock that has had a wait. As safe as the above. */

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
 * that only this thread ever has. The count stops rising near 200,000 pairs of a lock and
 * a thread. */
void lock_note_thread(struct collector *collector, struct capture_lock *lock, uint32_t thread,
                      bool allocating);

#endif
