/* Sees the system calls with which an allocator gets and returns memory. */
#ifndef PRELOAD_PROBES_KERNEL_CALLS_H
#define PRELOAD_PROBES_KERNEL_CALLS_H

#include "preload/state/allocator.h"

/* Hooks the calls that `allocator->object` makes through its imports, and the direct ones in
 * `allocator->code` of such functions of its own. Only calls from that code are counted, and none
 * is changed. The first use must be at startup. */
void kernel_calls_watch(struct allocator *allocator);

#endif
