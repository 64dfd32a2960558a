/* Why a hold took as long as it did.
 *
 * The thread's counters were never read just as its hold began. A reading from before covers more
 * than the hold, and one from after covers less. Each gives a lower bound on how much of the hold
 * was the thread's own doing, and the highest counts. */
#include "preload/record/record.h"

#define LONG_HOLD_NS MILLISECOND
#define SEVERAL_MILLISECONDS (3 * MILLISECOND)
/* This much work under a lock is the holder's fault, however thinly it was spread. */
#define PLENTY_OF_CPU_NS (250 * MILLISECOND)

enum {
    /* A thread that got one part in this many of a CPU had its share of a busy machine. */
    RIVALS_MAX = 16
};

struct hold {
    uint64_t start, end, ns;
    uint64_t after_ns; /* from its end until the present readings */
    struct own_readings readings;
    struct usage usage;
};

/* The CPU time that the hold certainly took, given that of the thread at some moment. */
static uint64_t cpu_in_hold(const struct hold *hold, uint64_t at_ns, uint64_t cpu_ns)
{
    if (!at_ns || at_ns > hold->end)
        return 0;
    return saturated_difference(saturated_difference(hold->readings.now.cpu_ns, cpu_ns),
                                saturated_difference(hold->start, at_ns));
}

static uint64_t own_by_work(const struct hold *hold, const struct thread *thread)
{
    const struct reading *after = &hold->readings.after;
    uint64_t cpu_ns =
        larger(cpu_in_hold(hold, after->at_ns, after->cpu_ns),
               larger(cpu_in_hold(hold, thread->usage.at_ns, thread->usage.cpu_ns),
                      cpu_in_hold(hold, thread->kernel.read_ns, thread->kernel.cpu_ns)));

    if (cpu_ns >= PLENTY_OF_CPU_NS)
        return hold->ns;
    return cpu_ns >= SEVERAL_MILLISECONDS ? cpu_ns * RIVALS_MAX : cpu_ns;
}

/* The part of the hold after `at_ns`, less the time for which the thread may have lacked a CPU. */
static uint64_t not_lost(const struct hold *hold, uint64_t at_ns, uint64_t lost_ns)
{
    uint64_t from = larger(hold->start, at_ns);

    /* The waiter that it woke may have taken its CPU, but the hold was over then. */
    lost_ns = saturated_difference(lost_ns, hold->after_ns) +
              scheduler_overdue_ns(hold->start, hold->end);
    return saturated_difference(saturated_difference(hold->end, from), lost_ns);
}

static uint64_t not_ready(const struct hold *hold, struct reading then)
{
    uint64_t ready_ns = hold->readings.now.ready_ns;

    return ready_ns != READY_UNKNOWN && then.ready_ns <= ready_ns
               ? not_lost(hold, then.at_ns, ready_ns - then.ready_ns)
               : 0;
}

/* The part of the hold in which the thread either ran, or slept by its own doing. */
static uint64_t own_by_scheduler(const struct hold *hold, struct usage before)
{
    const struct own_readings *readings = &hold->readings;

    /* It never slept, so for all its time off the CPU it was preempted, perhaps by a hypervisor. */
    if (before.at_ns && hold->usage.sleeps == before.sleeps) {
        uint64_t off_cpu_ns = saturated_difference(hold->end - smaller(before.at_ns, hold->end),
                                                   hold->usage.cpu_ns - before.cpu_ns);
        return saturated_difference(
            saturated_difference(hold->end, larger(hold->start, before.at_ns)), off_cpu_ns);
    }

    uint64_t own_ns = not_ready(hold, readings->before);
    if (readings->after.at_ns)
        own_ns = larger(own_ns, not_ready(hold, readings->after));
    if (hold->usage.preemptions == before.preemptions)
        own_ns = larger(own_ns, not_lost(hold, before.at_ns, 0));
    return own_ns;
}

/* gVisor counts no preemptions and no time spent ready, and deals out CPU time in ticks of 10 ms
 * among the threads that want it. So only a thread that got nearly all of it, or none,
 * is judged. */
static unsigned judge_by_cpu_alone(const struct hold *hold)
{
    const struct reading *after = &hold->readings.after;
    uint64_t cpu_ns = cpu_in_hold(hold, after->at_ns, after->cpu_ns);
    uint64_t watched_ns = after->at_ns ? saturated_difference(hold->end, after->at_ns) : 0;

    if (watched_ns < SCHEDULER_READ_DELAY_NS / 2 ||
        scheduler_overdue_ns(hold->start, hold->end) > hold->ns / 2)
        return HOLD_UNJUDGED;
    bool ran = cpu_ns >= smaller(watched_ns - watched_ns / 4, PLENTY_OF_CPU_NS);
    bool slept =
        cpu_ns <= watched_ns / RIVALS_MAX / 4 && hold->usage.sleeps != this_thread.usage.sleeps;
    return ran || slept ? HOLD_PARTS : HOLD_UNJUDGED;
}

static NOINLINE unsigned judge(const struct thread *thread, uint64_t end, uint64_t hold_ns)
{
    struct hold hold = {.start = saturated_difference(end, hold_ns), .end = end, .ns = hold_ns};

    hold.readings = scheduler_read_self(hold.start);
    hold.after_ns = saturated_difference(hold.readings.now.at_ns, end);
    hold.usage = thread_usage_now();
    if (hold.usage.is_forbidden)
        return HOLD_UNJUDGED;
    if (!hold.usage.preemptions && hold.readings.now.ready_ns == READY_UNKNOWN)
        return judge_by_cpu_alone(&hold);

    uint64_t own_ns = larger(own_by_work(&hold, thread), own_by_scheduler(&hold, thread->usage));
    /* These are lower bounds, so half counts as all. */
    if (own_ns >= hold_ns / 2)
        return HOLD_PARTS;
    return own_ns < LONG_HOLD_NS ? 0 : (unsigned)(own_ns * HOLD_PARTS / hold_ns);
}

unsigned hold_own_parts(uint64_t end_ticks, uint64_t hold_ns)
{
    const struct thread *thread = thread_get();

    return hold_ns < LONG_HOLD_NS ? HOLD_UNJUDGED
                                  : judge(thread, thread_moment(thread, end_ticks), hold_ns);
}

bool hold_was_in_kernel(uint64_t end_ticks, uint64_t hold_ns)
{
    const struct thread *thread = thread_get();
    uint64_t busy_ns = ticks_elapsed_ns(&thread->scale, 0, thread->kernel.busy_ticks);
    uint64_t since_ns = ticks_elapsed_ns(&thread->scale, thread->kernel.end_ticks, end_ticks);

    return busy_ns > hold_ns / 2 && since_ns < hold_ns / 2;
}

/* A call's time includes any for which the thread was preempted, so its CPU time is read too. */
void hold_before_kernel_call(uint64_t ticks)
{
    struct thread *thread = thread_get();

    if (!atomic_load_explicit(&session.has_waited, memory_order_relaxed))
        return;
    thread_renew(thread, ticks);
    uint64_t now = thread_moment(thread, ticks);
    if (now > larger(thread->usage.at_ns, thread_moment(thread, thread->kernel.end_ticks)) +
                  LONG_HOLD_NS / 4) {
        thread->kernel.read_ns = now;
        thread->kernel.cpu_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
}

void hold_after_kernel_call(uint64_t start_ticks, uint64_t end_ticks)
{
    struct thread *thread = thread_get();
    uint64_t ticks = end_ticks - start_ticks;

    if (start_ticks - thread->kernel.end_ticks > thread->kernel.busy_ticks + ticks)
        thread->kernel.busy_ticks = 0;
    thread->kernel.busy_ticks += ticks;
    thread->kernel.end_ticks = end_ticks;
}
