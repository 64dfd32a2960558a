/* What it cost that allocators gave memory back to the kernel and then took it again. The library
 * decides by it whether to leave a log, and the report gives its verdict by it. */
#ifndef COLLECTOR_COMMON_KERNEL_COST_H
#define COLLECTOR_COMMON_KERNEL_COST_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SMALLEST_PAGE_BYTES = 4096
};

struct kernel_work {
    uint64_t time_ns, returned_bytes; /* of the allocators' system calls */
    uint64_t returning_calls;         /* the calls of the kinds that gave something back */
    uint64_t minor_faults, system_ns; /* of the whole process */
    uint64_t grown_bytes;             /* what its peak resident size rose by */
    uint64_t page_bytes;              /* of the kernel that it ran on */
};

/* The threads' time in those calls and in the page faults: an estimate, and 0 for a heap that only
 * grows. */
uint64_t kernel_cost_ns(const struct kernel_work *work);

/* Whether that is moderate or worse, given the larger of the CPU time and the wall time. */
bool kernel_cost_matters(uint64_t cost_ns, uint64_t running_ns);

#endif
