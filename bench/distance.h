/* How far apart the first two CPUs that the process may use are. A hypervisor can change that at
 * any time. */
#ifndef BENCH_DISTANCE_H
#define BENCH_DISTANCE_H

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "bench/bench.h"

enum {
    WARM_UP_PASSES = 500,
    PASSES = 2000,
};

static alignas(128) _Atomic uint64_t passes;
static cpu_set_t allowed;
static uint64_t start_ns, end_ns;

static void stay_on_allowed_cpu(size_t position)
{
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed) || position--)
            continue;
        cpu_set_t one = {0};
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
        return;
    }
    error(1, 0, "this needs two CPUs");
}

/* Thread 0 makes the even passes, and thread 1 the odd ones. */
static void *pass_line(void *number)
{
    stay_on_allowed_cpu((size_t)number);
    for (uint64_t turn = (size_t)number; turn <= WARM_UP_PASSES + PASSES; turn += 2) {
        while (atomic_load_explicit(&passes, memory_order_acquire) != turn)
            continue;
        if (turn == WARM_UP_PASSES)
            start_ns = clock_ns(CLOCK_MONOTONIC);
        if (turn == WARM_UP_PASSES + PASSES)
            end_ns = clock_ns(CLOCK_MONOTONIC);
        atomic_store_explicit(&passes, turn + 1, memory_order_release);
    }
    return NULL;
}

/* The nanoseconds that a cache line takes from one to the other. */
static uint64_t distance_ns(void)
{
    sched_getaffinity(0, sizeof allowed, &allowed);
    passes = 0;
    run_threads(2, pass_line);
    return (end_ns - start_ns) / PASSES;
}

#endif
