/* What a report shows of one of its allocators, added up for the findings and for `tune`. */
#ifndef REPORT_ANALYSIS_EVIDENCE_H
#define REPORT_ANALYSIS_EVIDENCE_H

#include "report/allocators/descriptor.h"

struct evidence {
    const struct report *report;
    const struct allocator_descriptor *descriptor;
    struct symptoms symptoms;

    GPtrArray *stacks, *holders, *kernel_stacks; /* the allocator's own */
    uint64_t count, wait_ns;
    uint64_t uncached_count, uncached_ns; /* for blocks too large for a thread cache */
    struct size_range worst_uncached;

    /* Parts of `wait_ns`: to free other threads' blocks; behind holds that were long by the
     * holder's doing, or spent in system calls; and for want of a CPU for the holder or for a woken
     * waiter. */
    uint64_t foreign_ns, long_ns, kernel_ns, preempted_ns, ready_ns;

    uint64_t overhead_ns;  /* the CPU time that spinning, sleeping and waking took: an estimate */
    double sleeping_share; /* of that, the part for waits that slept, and for waking them */
    uint64_t idle_ns;      /* the time of the process's CPUs that it left unused */
    uint64_t cpu_ns;
};

void evidence_gather(struct evidence *evidence, const struct report *report,
                     const struct allocator *allocator);
void evidence_clear(struct evidence *evidence);

/* Whether this is at least that share, from 0 to 1, of the waiting. */
bool evidence_explains(const struct evidence *evidence, uint64_t wait_ns, double share);

/* Returns the stack with the most in a field, or NULL if all have 0, and adds that field up. */
#define STACK_WITH_MOST(stacks, field, sum)                                                        \
    stack_with_most(stacks, offsetof(struct stack, field), sum)
const struct stack *stack_with_most(const GPtrArray *stacks, size_t field_offset, uint64_t *sum);

/* Returns whether the evidence shows its cause. If so, it has filled in the finding's `evidence`,
 * `wait_ns` and `gain_ns`, and the remedy's advice. */
typedef bool finder(const struct evidence *evidence, struct finding *finding,
                    struct remedy *remedy);

#endif
