/* When a process with one thread begins to record. */
#include "preload/record/record.h"

#include "collector/run_folder.h"
#include "preload/base/settings.h"

/* What the process must have used, under a plain preload and under `heapjam run`. A preload may be
 * set for a whole session, in which most processes are to pay nothing and say nothing. */
static const struct threshold {
    uint64_t cpu_ns;
    uint64_t sampled_ns, sampled_percent;
    /* Given back and faulted in. Memory that was never touched costs nothing. */
    uint64_t returned_bytes;
} preloaded = {UINT64_MAX, 40 * MILLISECOND, 10, UINT64_C(256) << 20},
  under_run = {RECORDED_CPU_NS, 20 * MILLISECOND, 0, UINT64_C(32) << 20};

enum {
    PEAKS_MIN = 4 /* that must be this many times what it has ever had resident, too */
};

void unthreaded_add(const struct sample *sample)
{
    struct sample *sum = &session.early[sample->role - ROLE_KERNEL];

    sum->role = sample->role;
    sum->weight += sample->weight;
    sum->wait_ns += sample->wait_ns;
    sum->foreign_ns += sample->foreign_ns;
    sum->max_ns = larger(sample->max_ns, sum->max_ns);
}

/* It asks the kernel only when the bytes have grown by a quarter. */
static bool has_returned(uint64_t least_bytes)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < KERNEL_CALLS; i++)
        bytes += session.early[i].returned_bytes;
    if (bytes < larger(least_bytes, session.early_check_bytes))
        return false;
    session.early_check_bytes = bytes + bytes / 4;
    struct process_usage usage = session_usage();
    bytes = smaller(bytes, usage.minor_faults * page_bytes());
    return bytes >= larger(least_bytes, PEAKS_MIN * usage.peak_resident_bytes);
}

void unthreaded_begin_if_due(uint64_t cpu_ns, uint64_t sampled_ns)
{
    const struct threshold *least = *settings.run_folder ? &under_run : &preloaded;

    if (!session_begin_unthreaded)
        return;
    cpu_ns = saturated_difference(cpu_ns, session.start_usage.cpu_ns);
    sampled_ns += session.early[ROLE_CPU - ROLE_KERNEL].wait_ns;
    if (cpu_ns >= least->cpu_ns || has_returned(least->returned_bytes) ||
        sampled_ns >= larger(least->sampled_ns, cpu_ns / 100 * least->sampled_percent))
        session_begin_unthreaded(true);
}
