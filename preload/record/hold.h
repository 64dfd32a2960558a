/* Why a hold took as long as it did. As safe as wait.h says. */
#ifndef PRELOAD_RECORD_HOLD_H
#define PRELOAD_RECORD_HOLD_H

#include <stdbool.h>
#include <stdint.h>

enum {
    HOLD_PARTS = 64,
    HOLD_UNJUDGED = 127, /* it was short, or the kernel doesn't tell */
};

/* How many parts of a hold that has just ended were the thread's own doing. The rest may be the
 * scheduler's. A long hold costs some system calls. */
unsigned hold_own_parts(uint64_t end_ticks, uint64_t hold_ns);

/* Whether the allocator's system calls took half of it. */
bool hold_was_in_kernel(uint64_t end_ticks, uint64_t hold_ns);

/* Around each of those calls. */
void hold_before_kernel_call(uint64_t ticks);
void hold_after_kernel_call(uint64_t start_ticks, uint64_t end_ticks);

#endif
