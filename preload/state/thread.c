/* What the slow path knows of the calling thread. */
#include "preload/state/state.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "preload/base/settings.h"

#define SAMPLE_PERIOD_NS (100 * MILLISECOND)
#define RENEWAL_PERIOD_NS MILLISECOND
#define RATE_MEMORY_NS (100 * MILLISECOND)

THREAD_LOCAL struct thread this_thread;

void thread_register(void)
{
    uint32_t number = session_number_thread();
    this_thread = (struct thread){.session = session.id,
                                  .number = number,
                                  .lane = number,
                                  .scale = session.first_scale,
                                  .weight = 1,
                                  .random = (uint32_t)ticks_now()};
}

void thread_renew_now(struct thread *thread)
{
    uint64_t before_ns = thread->scale.ns;

    ticks_renew(&thread->scale);
    thread->renewal_ticks =
        thread->scale.ticks + (RENEWAL_PERIOD_NS << 32) / (thread->scale.ns_per_tick | 1);

    /* The weight depends only on waits that are over, so it can't bias which ones are picked. */
    uint64_t period_ns = thread->scale.ns - before_ns;
    uint64_t rate = thread->recent_waits * SECOND / (period_ns | 1);
    /* Waits come in bursts, and charging the holder for each would itself start the next burst. */
    if (period_ns < RATE_MEMORY_NS) {
        uint64_t faded = thread->peak_rate * (RATE_MEMORY_NS - period_ns) / RATE_MEMORY_NS;
        rate = rate > faded ? rate : faded;
    }
    thread->peak_rate = (uint32_t)rate;
    thread->recent_waits = 0;
    thread->weight = 1;
    if (settings.exact || rate <= EXACT_WAITS_PER_SECOND)
        return;
    while (thread->weight < WEIGHT_MAX && rate > (uint64_t)thread->weight * SAMPLES_PER_SECOND)
        thread->weight *= 2;
}

struct usage thread_usage_now(void)
{
    struct rusage usage = {0};

    bool has_counts = SYSCALL(getrusage, RUSAGE_THREAD, &usage) == 0;
    return (struct usage){.is_forbidden = !has_counts ||
                                          !SECCOMP_ALLOWS(clock_gettime, CLOCK_THREAD_CPUTIME_ID),
                          .cpu_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                          .at_ns = session_now(),
                          .sleeps = (uint32_t)usage.ru_nvcsw,
                          .preemptions = (uint32_t)usage.ru_nivcsw};
}

void thread_refresh_now(struct thread *thread, uint64_t now)
{
    char name[CAPTURE_NAME_BYTES] = {0};

    bool has_name = SYSCALL(prctl, PR_GET_NAME, name) == 0;
    /* A process title may be the name too. */
    char *option = settings.arguments ? NULL : strstr(name, " -");
    if (option)
        memset(option, 0, (size_t)(name + sizeof name - option));
    if (!thread->usage.at_ns || (has_name && memcmp(name, thread->name, sizeof name) != 0)) {
        memcpy(thread->name, name, sizeof name);
        thread->name_index = collector_thread_name(session.collector, name);
    }
    thread->usage = thread_usage_now();
    cpus_note_thread(session_process());
    if (now > session_process()->sampled_ns + SAMPLE_PERIOD_NS)
        session_sample(now);
}
