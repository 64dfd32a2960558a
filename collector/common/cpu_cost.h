/* What allocators cost in CPU time. The library decides by it whether to leave a log, and the
 * report gives its verdict by it. */
#ifndef COLLECTOR_COMMON_CPU_COST_H
#define COLLECTOR_COMMON_CPU_COST_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SMALLEST_PAGE_BYTES = 4096,
    /* The shares of the CPU time from which the cost is moderate, and severe. docs/performance.md
     * has the programs that they were chosen by. */
    MODERATE_CPU_PERCENT = 5,
    SEVERE_CPU_PERCENT = 20,
    NEGLIGIBLE_CPU_NS = 10000000, /* however short the run */
};

struct kernel_work {
    uint64_t time_ns, returned_bytes; /* of the allocators' system calls */
    uint64_t returning_calls;         /* the calls of the kinds that gave something back */
    uint64_t minor_faults, system_ns; /* of the whole process */
    uint64_t grown_bytes;             /* what its peak resident size rose by */
    uint64_t page_bytes;              /* of the kernel that it ran on */
};

/* What it cost to give memory back to the kernel and take it again, in those calls and in page
 * faults: an estimate, and 0 for a heap that only grows. */
uint64_t kernel_cost_ns(const struct kernel_work *work);

/* A rougher estimate, which never falls as the figures grow: it takes every page that was given
 * back to be taken again. */
uint64_t kernel_cost_counter_ns(const struct kernel_work *work);

/* The whole cost, from the first estimate and the samples. They have their time in the kernel in
 * common. */
static inline uint64_t cpu_cost_ns(uint64_t kernel_ns, uint64_t sampled_ns, uint64_t system_ns)
{
    return sampled_ns + (kernel_ns > system_ns ? kernel_ns - system_ns : 0);
}

static inline bool cpu_cost_reaches(uint64_t cost_ns, uint64_t cpu_ns, unsigned percent)
{
    return cost_ns > NEGLIGIBLE_CPU_NS && cost_ns / percent >= cpu_ns / 100;
}

#endif
