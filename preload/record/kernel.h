/* What a probe calls around an allocator's system call. As safe as wait.h says. */
#ifndef PRELOAD_RECORD_KERNEL_H
#define PRELOAD_RECORD_KERNEL_H

#include "preload/state/allocator.h"

struct kernel_timer {
    const struct allocator *allocator; /* NULL if the call is not to be counted */
    enum kernel_call call;
    bool is_early; /* recording has not begun, and `start` is in nanoseconds, not ticks */
    uint64_t start;
};

struct kernel_timer kernel_call_begin(const struct allocator *allocator, enum kernel_call kind);
void kernel_call_end(const struct kernel_timer *timer, uint64_t released_bytes);

#endif
