/* What lets a repeated walk be cheap: the stack's known bounds, and memos of earlier walks. */
#ifndef PRELOAD_UNWIND_MEMO_H
#define PRELOAD_UNWIND_MEMO_H

#include "collector/collector.h"
#include "preload/base/os.h"

/* Which addresses the walker may read. A frame pointer or a rule may point anywhere. */

struct stack_bounds {
    struct range verified; /* the part of the thread's own stack that is known to be readable */
    uintptr_t floor;       /* below this, a stack pointer is on a fibre or a signal stack */
};

extern HIDDEN THREAD_LOCAL struct stack_bounds stack_bounds;

/* A junk frame pointer need not be aligned. */
static inline uintptr_t stack_word(uintptr_t address)
{
    typedef uintptr_t unaligned __attribute__((aligned(1)));
    return *(const unaligned *)address;
}

void bounds_extend(uintptr_t sp);

/* If `sp` is on the thread's own stack, returns its end, up to which all is readable. Other stacks
 * can be unmapped at any time, so nothing is remembered of them, and this returns 0. */
static inline uintptr_t bounds_limit(uintptr_t sp)
{
    if (unlikely(!range_has(stack_bounds.verified, sp)))
        bounds_extend(sp);
    return range_has(stack_bounds.verified, sp) ? stack_bounds.verified.end : 0;
}

/* A walk is a chain of loads, each of which needs the one before. But its result depends only on
 * its first registers and on the words that it read. A memo lists those, and checking them is
 * several times faster than walking, as the loads no longer wait for each other. */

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

static inline uintptr_t memo_difference(const struct memo *memo, uintptr_t sp, size_t i)
{
    return stack_word(sp + memo->offsets[i]) ^ memo->words[i];
}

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

#endif
