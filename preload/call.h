/* The fast path: what a wrapper does around the allocator. It reads no clock and touches nothing
 * shared. A probe notes waits in `call`, and the wrapper records them once the locks are released.
 *
 * Nothing is saved or restored. If a call nests in another, or an exception or longjmp leaves one,
 * the next wrapper to return puts the state right. */
#ifndef PRELOAD_CALL_H
#define PRELOAD_CALL_H

#include "collector/capture.h"
#include "collector/common/attributes.h"
#include "preload/x86_64/arch.h"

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

/* Records the pending events under the stack that starts at `caller`. Leaves errno alone. */
void record_pending(struct registers caller);

/* The same, for the caller's caller if it is reached by a tail call. Returns `result`. */
void *record_pending_and_return(void *result);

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

/* Must be a wrapper's last act, so that the wrapper needs no frame pointer of its own. */
static ALWAYS_INLINE void *call_return(void *result)
{
    call.state = 0;
    return unlikely(call.pending) ? record_pending_and_return(result) : result;
}

/* For wrappers that return neither a pointer nor nothing. It costs them a frame pointer. */
#define CALL_END()                                                                                 \
    do {                                                                                           \
        call.state = 0;                                                                            \
        if (unlikely(call.pending))                                                                \
            record_pending(CALLER_REGISTERS());                                                    \
    } while (0)

#endif
