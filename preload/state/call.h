/* The calling thread's call of the allocator, as its wrapper and the probes share it.
 *
 * Nothing is saved or restored. If a call nests in another, or an exception or longjmp leaves one,
 * the next wrapper to return resets the state. */
#ifndef PRELOAD_STATE_CALL_H
#define PRELOAD_STATE_CALL_H

#include <stddef.h>

#include "collector/operations.h"

/* Beside an operation, these say what the call's argument is. */
enum {
    CALL_OPERATION = 0xff,
    CALL_SIZE = 0x100,
    CALL_BLOCK = 0x200, /* being freed; a probe may turn it into a size */
};

struct call {
    uint32_t state;   /* 0 outside the allocator */
    uint32_t pending; /* events to record */
    uint32_t clock;   /* the wrapper takes its slow path unless the coarse clock has this value */
    uintptr_t argument;
    uint64_t allocations, frees; /* by this thread, ever */
};

extern HIDDEN THREAD_LOCAL struct call call;

static ALWAYS_INLINE void call_set(uint32_t state, uintptr_t argument)
{
    call.state = state;
    call.argument = argument;
}

static ALWAYS_INLINE void call_end_slowly(void)
{
    call.clock = UINT32_MAX;
}

#endif
