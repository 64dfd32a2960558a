/* The writer of a capture: a fixed hash table of stacks, sharded by size class.
 *
 * Unless its comment says otherwise, every function here is safe from any thread and from a signal
 * handler: it never allocates, blocks, fails or makes a system call. What finds no room loses its
 * detail and still counts in the totals. */
#ifndef COLLECTOR_COLLECTOR_H
#define COLLECTOR_COLLECTOR_H

#include <stdbool.h>
#include <stddef.h>

#include "collector/capture.h"

enum {
    COLLECTOR_LANES = 65,
    LANE_SHARED = 0, /* for threads that find the others taken */

    COLLECTOR_STACK_WORDS = 3 << 19,
    COLLECTOR_SHARED_TALLIES = 80 << 10,
    COLLECTOR_LANE_TALLIES = 16 << 10,
    COLLECTOR_TALLIES = COLLECTOR_SHARED_TALLIES + COLLECTOR_LANE_TALLIES,
    COLLECTOR_MODULES = 2048,
    COLLECTOR_PATH_BYTES = 256 << 10,
    COLLECTOR_LOCKS = 4096,

    STACK_BUCKET_BITS = 16,
    SHARD_BUCKET_BITS = 13,
    SKETCH_BITS = 15,
    LOCK_SLOT_BITS = 13,
    MEETING_SLOT_BITS = 18,
};

/* A capture at its full size: static memory, or a mapped file. */
struct capture_table {
    struct capture_header header;
    struct capture_process process;
    struct capture_lane lanes[COLLECTOR_LANES];
    struct capture_tally tallies[COLLECTOR_TALLIES];
    uint64_t stack_words[COLLECTOR_STACK_WORDS];
    struct capture_module modules[COLLECTOR_MODULES];
    char paths[COLLECTOR_PATH_BYTES];
    struct capture_lock locks[COLLECTOR_LOCKS];
    struct capture_name names[CAPTURE_NAMES];
};

/* What only the writer needs, to find things in the table. */
struct collector {
    struct capture_table *table;

    alignas(CAPTURE_ALIGNMENT) _Atomic uint32_t stack_words_used;
    _Atomic uint32_t tallies_used;
    _Atomic uint32_t lane_tallies_used;
    _Atomic uint32_t locks_used;
    _Atomic uint32_t modules_used;
    _Atomic uint32_t path_bytes_used;

    struct {
        alignas(CAPTURE_ALIGNMENT) atomic_bool taken;
    } lanes[COLLECTOR_LANES];

    /* The shards share the table's tallies, because a program loads only a few of them. */
    _Atomic uint32_t shards[SIZE_CLASSES][1 << SHARD_BUCKET_BITS];
    uint32_t next_tally[COLLECTOR_TALLIES];
    _Atomic uint32_t stack_buckets[1 << STACK_BUCKET_BITS];
    _Atomic uint64_t sketch[1 << SKETCH_BITS];
    _Atomic uint64_t lock_slots[1 << LOCK_SLOT_BITS];
    _Atomic uint64_t meetings[1 << MEETING_SLOT_BITS];
};

/* One wait, or one release of a lock that others waited for. */
struct sample {
    uint32_t stack; /* from collector_stack() */
    uint8_t role;
    uint8_t operation;
    uint8_t size_class;
    uint16_t thread_name; /* from collector_thread_name() */
    uint64_t end_ns;
    uint64_t wait_ns;
    uint64_t foreign_ns;
    uint64_t hold_ns;
    uint64_t wake_ns;
    uint64_t long_ns;
    uint64_t preempted_ns;
};

/* Both arguments must be all zero, and no other thread may use them yet. */
void collector_init(struct collector *collector, struct capture_table *table);

/* Writes the header of a full-size table. */
void capture_table_describe(struct capture_table *table);

static inline bool collector_try_enter(struct collector *collector, unsigned lane)
{
    /* Acquire pairs with the release in collector_leave(). */
    return !atomic_exchange_explicit(&collector->lanes[lane].taken, true, memory_order_acquire);
}

unsigned collector_enter_any(struct collector *collector, unsigned preferred);

/* Takes a lane for the caller alone, trying `preferred` first, or else returns LANE_SHARED. */
static inline unsigned collector_enter(struct collector *collector, unsigned preferred)
{
    if (preferred - 1 < COLLECTOR_LANES - 1 && collector_try_enter(collector, preferred))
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

/* Returns the module's index, or 0 if it found no room. Only one thread at a time may call it. */
unsigned collector_module(struct collector *collector, const char *path, const uint8_t *build_id,
                          size_t build_id_bytes, unsigned flags);

/* Returns the index for a name padded with zero bytes, and counts one more thread under it. */
unsigned collector_thread_name(struct collector *collector, const char name[CAPTURE_NAME_BYTES]);

/* The used part of a table, as the pieces of a smaller capture with the same content. The pieces
 * point into the table, which may still be written to; copy them in order. */
struct capture_pieces {
    struct capture_header header;
    struct {
        const void *start;
        size_t bytes;
    } sections[SECTION_COUNT];
};

void collector_pieces(const struct collector *collector, struct capture_pieces *pieces);

#endif
