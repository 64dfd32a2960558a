/* Helpers that the collector's files share. */
#ifndef COLLECTOR_INTERNAL_H
#define COLLECTOR_INTERNAL_H

#include "collector/capture.h"
#include "collector/hash.h"

static inline void counter_raise(_Atomic uint64_t *maximum, uint64_t value)
{
    uint64_t seen = atomic_load_explicit(maximum, memory_order_relaxed);
    while (seen < value && !atomic_compare_exchange_weak(maximum, &seen, value))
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
    /* One stackless tally for each role and size class starts the table, for what finds no room. */
    OVERFLOW_TALLIES = 2 * SIZE_CLASSES,
};

#endif
