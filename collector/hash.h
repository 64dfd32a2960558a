/* Multiplicative hashing. Stored stacks carry these hashes, so they are part of the format. */
#ifndef COLLECTOR_HASH_H
#define COLLECTOR_HASH_H

#include <stdint.h>

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

/* The products don't wait for one another. */
static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
    return (hash << 27 | hash >> 37) + word * HASH_MULTIPLIER;
}

/* The slot for a key in a table of 2^bits. */
static inline unsigned hash_slot(uint64_t key, unsigned bits)
{
    return (unsigned)(key * HASH_MULTIPLIER >> (64 - bits));
}

#endif
