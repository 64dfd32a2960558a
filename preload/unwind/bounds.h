/* Which addresses the walker may read. It trusts no frame pointer, and no rule either. */
#ifndef PRELOAD_UNWIND_BOUNDS_H
#define PRELOAD_UNWIND_BOUNDS_H

#include "preload/attributes.h"
#include "preload/range.h"

struct stack_bounds {
    struct range verified; /* the part of the thread's own stack that is known to be readable */
    uintptr_t floor;       /* below this, a stack pointer is on a fibre or a signal stack */
};

extern HIDDEN THREAD_LOCAL struct stack_bounds stack_bounds;

/* On the main thread. */
void bounds_start(void);

void bounds_extend(uintptr_t sp);

/* The verified range, taken down to `sp` if that is on the thread's own stack. Other stacks can be
 * unmapped at any time, so nothing is remembered of them. */
static inline struct range bounds_for(uintptr_t sp)
{
    if (unlikely(!range_has(stack_bounds.verified, sp)))
        bounds_extend(sp);
    return stack_bounds.verified;
}

#endif
