/* Asking libunwind for the rule of a frame. */
#ifndef PRELOAD_UNWIND_LIBUNWIND_H
#define PRELOAD_UNWIND_LIBUNWIND_H

#include "preload/elf/object.h"
#include "preload/unwind/rule.h"

/* Loads a private copy and checks it. `image` is 0, or where `heapjam attach` has put its segments.
 * If that fails, it adds a remark that says why, and returns
 * false. Needs 24 KiB of stack. Safe under the allocator's locks. */
bool libunwind_load(uintptr_t image);

/* One thread at a time, with 16 KiB of stack, after libunwind_load(). */
struct rule libunwind_rule(const struct object *object, uintptr_t return_address);

#endif
