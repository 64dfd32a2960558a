/* A walk is a chain of loads, each of which needs the one before. But its result depends only on
 * its first registers and on the words that it read. A memo lists those, and checking them is
 * several times faster than walking, as the loads no longer wait for each other. */
#ifndef PRELOAD_UNWIND_MEMO_H
#define PRELOAD_UNWIND_MEMO_H

#include "collector/collector.h"
#include "collector/common/range.h"
#include "collector/hash.h"
#include "preload/base/os.h"
#include "preload/unwind/bounds.h"

enum {
    MEMO_SET_BITS = 2,
    MEMO_WAYS = 4,    /* for stacks that start alike and differ in their outer frames */
    MEMO_READS = 144, /* two a frame at the default depth; the last marks a walk that is too long */
};

struct memo {
    alignas(CAPTURE_ALIGNMENT) uintptr_t ip; /* 0 if it is not valid */
    uintptr_t sp;
    uintptr_t fp, fp_mask; /* the mask is 0 if the walk never used that register */
    uintptr_t limit;       /* of the range that was readable */
    uint64_t tag;
    uint32_t stack;
    uint32_t count;
    uint32_t paired; /* how many of the reads, at the front, are pairs of neighbours */
    bool was_hit;
    uint32_t last_mismatch;       /* the word that last differed, and so the one to look at first */
    uint32_t next_replaced;       /* in a set's first memo */
    uint32_t offsets[MEMO_READS]; /* from sp */
    alignas(CAPTURE_ALIGNMENT) uintptr_t words[MEMO_READS];
};

/* Each set is used only by the thread that has entered its lane. */
struct memos {
    struct memo sets[COLLECTOR_LANES][1 << MEMO_SET_BITS][MEMO_WAYS];
};

static inline struct memo *memo_set(struct memos *memos, unsigned lane, struct registers start)
{
    return memos->sets[lane][hash_slot(start.ip + start.sp, MEMO_SET_BITS)];
}

static inline uintptr_t memo_difference(const struct memo *memo, uintptr_t sp, size_t i)
{
    return stack_word(sp + memo->offsets[i]) ^ memo->words[i];
}

/* A frame pointer is saved next to its return address, and one load can check both. This moves such
 * pairs to the front. It is done at the first hit, so that a stack seen once doesn't pay for it. */
void memo_pair_up(struct memo *memo);

static inline bool memo_words_match(const struct memo *memo, uintptr_t sp)
{
    typedef uintptr_t pair __attribute__((vector_size(2 * sizeof(uintptr_t)), aligned(1)));
    size_t paired = memo->paired, count = memo->count;
    pair differences = {0};

#pragma GCC unroll 4
    for (size_t i = 0; i < paired; i += 2)
        differences |= *(const pair *)(sp + memo->offsets[i]) ^ *(const pair *)&memo->words[i];
    uintptr_t difference = differences[0] | differences[1];
#pragma GCC unroll 4
    for (size_t i = paired; i < count; i++)
        difference |= memo_difference(memo, sp, i);
    return !difference;
}

/* Everything from start.sp up to `limit` must be readable. */
static inline bool memo_matches(struct memo *memo, struct registers start, uint64_t tag,
                                uintptr_t limit)
{
    if (memo->ip != start.ip || memo->sp != start.sp || memo->tag != tag || memo->limit != limit ||
        (memo->fp ^ start.fp) & memo->fp_mask)
        return false;
    if (memo->last_mismatch < memo->count && memo_difference(memo, start.sp, memo->last_mismatch))
        return false;
    if (unlikely(!memo_words_match(memo, start.sp))) {
        memo->last_mismatch = memo->count - 1;
        while (memo->last_mismatch && !memo_difference(memo, start.sp, memo->last_mismatch))
            memo->last_mismatch--;
        return false;
    }
    if (unlikely(!memo->was_hit))
        memo_pair_up(memo);
    return true;
}

#endif
