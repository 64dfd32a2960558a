/* Which addresses the walker may read. A frame pointer or a rule may point anywhere. */
#ifndef PRELOAD_UNWIND_BOUNDS_H
#define PRELOAD_UNWIND_BOUNDS_H

#include "collector/common/attributes.h"
#include "collector/common/range.h"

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

#endif
