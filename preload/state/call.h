/* The fast path: what a wrapper does around the allocator. It reads no clock and touches nothing
 * shared. A probe notes waits in `call`, and the wrapper records them once the locks are released.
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
    uintptr_t argument;
    uint64_t allocations, frees; /* by this thread, ever */
};

extern HIDDEN THREAD_LOCAL struct call call;

static ALWAYS_INLINE void call_begin(uint32_t state, uintptr_t argument)
{
    call.state = state;
    call.argument = argument;
}

static ALWAYS_INLINE void call_begin_allocation(enum operation operation, size_t size)
{
    call_begin(operation | CALL_SIZE, size);
    call.allocations++;
}

static ALWAYS_INLINE void call_begin_free(enum operation operation, void *block)
{
    call_begin(operation | CALL_BLOCK, (uintptr_t)block);
    call.frees++;
}

static ALWAYS_INLINE void call_begin_sized_free(enum operation operation, size_t size)
{
    call_begin(operation | CALL_SIZE, size);
    call.frees++;
}

#endif
