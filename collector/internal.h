/* Helpers that the collector's files share. */
#ifndef COLLECTOR_INTERNAL_H
#define COLLECTOR_INTERNAL_H

#include "collector/capture.h"
#include "collector/hash.h"

/* A lane's owner needs no locked instruction, which would cost more than all the rest. Release
 * pairs with a reader's acquire, so that whoever sees a count also sees what it counts. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount, bool owned)
{
    if (owned)
        atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                              memory_order_release);
    else if (amount)
        atomic_fetch_add_explicit(counter, amount, memory_order_release);
}

static inline void counter_raise(_Atomic uint64_t *maximum, uint64_t value, bool owned)
{
    uint64_t seen = atomic_load_explicit(maximum, memory_order_relaxed);
    if (owned && seen < value)
        atomic_store_explicit(maximum, value, memory_order_relaxed);
    while (!owned && seen < value && !atomic_compare_exchange_weak(maximum, &seen, value))
        continue;
}

static inline uint64_t stack_hash(const uint64_t *frames, unsigned depth, unsigned flags)
{
    uint64_t hash = (uint64_t)depth << 16 | flags;
    for (unsigned i = 0; i < depth; i++)
        hash = hash_add(hash, frames[i]);
    return hash;
}

enum {
    STACK_HEADER_WORDS = sizeof(struct capture_stack) / sizeof(uint64_t),
    /* Stackless tallies start the table, for what finds no room: one for each size class of waiters
     * and of holders, and one for each other role. */
    OVERFLOW_TALLIES = 2 * SIZE_CLASSES + ROLE_END - ROLE_KERNEL,
};

#endif
