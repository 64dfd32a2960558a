/* Samples the CPU time inside wrapped calls, with no signal or thread.
 *
 * A wrapper looks at the coarse clock before and after the real call, so a thread knows on which
 * side of each a timer tick fell. But a thread that is asleep or preempted sees ticks too. So it
 * then asks the kernel how many of them found it running. */
#include "preload/record/record.h"

/* A process that is younger than this doesn't look for the clock. */
#define SHORT_LIFE_NS (10 * MILLISECOND)

enum {
    /* With fewer the call may have been short, as one tick can be counted late. */
    LONG_CALL_TICKS = 3,
    /* A tick is worth the mean CPU time of about this many, and at first worth its period. */
    TICKS_AVERAGED = 32,
    TICKS_ASSUMED = 4,
};

static THREAD_LOCAL struct tick_reading {
    uint32_t clock;
    float recent_ticks, recent_ns; /* fading sums of the ticks that found it, and of its CPU time */
    uint64_t at_ns;                /* 0 if there is no reading */
    uint64_t ticked_ns, user_ns;
    uint64_t cpu_ns; /* by the exact clock, as of the last of those ticks; 0 before the first */
} last;

struct ticks {
    uint32_t all, system;
    uint64_t cpu_ns;
};

/* Any word will do that changes now and then: this one, at every 256th allocation. */
void sample_later(void)
{
    coarse_clock.word = (clock_word *)((const char *)&call.allocations + 1);
}

/* The child's clocks start at 0. */
void sample_after_fork(void)
{
    last.ticked_ns = last.user_ns = last.cpu_ns = 0;
}

static bool read_clock(clockid_t clock, uint64_t *ns)
{
    struct timespec time = {0};
    bool is_read = SYSCALL(clock_gettime, clock, &time) == 0;

    *ns = timespec_ns(time);
    return is_read;
}

/* On a crowded CPU, ticks may find a thread more or less often than its CPU time deserves. */
static uint64_t worth_of(uint64_t ticks, uint64_t period_ns)
{
    uint64_t before_ns = last.cpu_ns;

    last.cpu_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!before_ns || ticks >= LONG_CALL_TICKS)
        return ticks * period_ns;
    last.recent_ns +=
        (float)smaller(saturated_difference(last.cpu_ns, before_ns), TICKS_AVERAGED * period_ns) -
        last.recent_ns / TICKS_AVERAGED;
    last.recent_ticks += (float)ticks - last.recent_ticks / TICKS_AVERAGED;
    float mean_ns =
        (last.recent_ns + (float)(TICKS_ASSUMED * period_ns)) / (last.recent_ticks + TICKS_ASSUMED);
    return ticks * (uint64_t)mean_ns;
}

/* The ticks that have found the thread running since it last asked. */
static NOINLINE struct ticks take_ticks(void)
{
    struct tick_reading before = last;
    uint64_t period_ns = coarse_clock.period_ns;

    last.clock = *coarse_clock.word;
    if (!period_ns)
        return (struct ticks){0};
    if (!read_clock(CLOCK_THREAD_TICKS, &last.ticked_ns) ||
        !read_clock(CLOCK_THREAD_USER_TICKS, &last.user_ns)) {
        coarse_clock_give_up();
        session_check_sampling();
        return (struct ticks){0};
    }
    last.at_ns = os_clock_ns(CLOCK_MONOTONIC);
    if (!before.at_ns || last.ticked_ns <= before.ticked_ns)
        return (struct ticks){0};
    /* A child of vfork() leaves its own readings here, so the time that has passed is a limit. */
    uint64_t passed_ns = last.at_ns - before.at_ns + period_ns;
    uint64_t all = larger(
        (smaller(last.ticked_ns - before.ticked_ns, passed_ns) + period_ns / 2) / period_ns, 1);
    uint64_t user =
        (saturated_difference(last.user_ns, before.user_ns) + period_ns / 2) / period_ns;
    return (struct ticks){(uint32_t)all, (uint32_t)saturated_difference(all, user),
                          worth_of(all, period_ns)};
}

uintptr_t sample_before_call(uintptr_t passed)
{
    if (*coarse_clock.word != last.clock)
        take_ticks();
    if (session.has_begun && !call.pending)
        call.clock = last.clock;
    return passed;
}

/* How much of the call's CPU time went on spinning, sleeping and waking. Its start is not known,
 * but a wait comes early in a call, and a wake at the end of a hold. */
static float locking_share(const struct event *pending, const struct tick_scale *scale,
                           uint64_t now)
{
    uint64_t locking_ns = 0, span_ns = 0, waited_ns = 0;

    for (const struct event *event = pending; event < pending + call.pending; event++) {
        if (event->role >= ROLE_KERNEL)
            continue;
        uint64_t ns = ticks_elapsed_ns(scale, event->start_ticks, event->end_ticks);
        uint64_t hold_ns = event->role == ROLE_HOLDER ? (uint64_t)event->hold_ns : 0;
        span_ns = larger(span_ns, ticks_elapsed_ns(scale, event->start_ticks, now) + hold_ns);
        waited_ns += ns;
        locking_ns += smaller(ns, SHORT_WAIT_NS); /* a longer one has slept */
    }
    return (float)locking_ns / (float)(locking_ns + saturated_difference(span_ns, waited_ns) + 1);
}

/* Returns false if the process is not recording, and has only added the sample up. */
static NOINLINE bool make_sample(struct ticks ticks, const struct event *pending,
                                 struct event *made)
{
    uint64_t now = ticks_now(), cpu_ns = ticks.cpu_ns;
    struct event event = event_in_call(ROLE_CPU, 0, now, now);
    uint64_t start = operation_has(event.operation, OPERATION_MAINTAINS) ? call.argument : 0;

    event.calls = ticks.all;
    event.cpu_ns = (float)cpu_ns;
    event.system_share = (float)ticks.system / (float)ticks.all;
    event.longest_ns = ticks.all >= LONG_CALL_TICKS ? (float)cpu_ns : 0;
    call.state = 0;
    if (!session.has_begun)
        unthreaded_begin_if_due(last.ticked_ns, cpu_ns);
    if (!session.collector) {
        struct sample sample = sample_of_cpu_event(&event);
        unthreaded_add(&sample);
        return false;
    }
    struct thread *thread = thread_get();
    thread_renew(thread, now);
    event.locking_share = locking_share(pending, &thread->scale, now);
    if (start)
        event.longest_ns = (float)smaller(ticks_elapsed_ns(&thread->scale, start, now),
                                          cpu_ns + coarse_clock.period_ns);
    *made = event;
    return true;
}

struct sample sample_of_cpu_event(const struct event *event)
{
    uint64_t cpu_ns = (uint64_t)event->cpu_ns;
    uint64_t locking_ns = (uint64_t)((double)cpu_ns * event->locking_share);

    return (struct sample){.role = ROLE_CPU,
                           .size_class = event->size_class,
                           .weight = event->calls,
                           .wait_ns = cpu_ns,
                           .locking_ns = locking_ns,
                           .system_ns =
                               (uint64_t)((double)(cpu_ns - locking_ns) * event->system_share),
                           .max_ns = (uint64_t)event->longest_ns};
}

bool sample_after_call(const struct event *pending, struct event *sample)
{
    struct ticks ticks =
        unlikely(*coarse_clock.word != last.clock) ? take_ticks() : (struct ticks){0};
    /* A signal handler may call free(NULL), even one that has interrupted the allocator. */
    bool frees_nothing = call.state & CALL_BLOCK && !call.argument;
    bool is_sampled =
        unlikely(ticks.all) && call.state && !frees_nothing && make_sample(ticks, pending, sample);

    call.state = 0;
    if (unlikely(!session.has_begun) && !frees_nothing) {
        if (!coarse_clock.was_sought && session.start_ns && session_now() >= SHORT_LIFE_NS)
            coarse_clock_find();
        unthreaded_begin_if_due(last.ticked_ns, 0);
    }
    call.clock = last.clock;
    return is_sampled;
}
