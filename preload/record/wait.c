/* What a probe calls when it sees a wait. */
#include "preload/record/record.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>

/* A spinner that takes longer than this between two reports has lost its CPU, and can't say who
 * held the lock meanwhile. */
#define SPIN_REPORT_MAX_NS UINT64_C(100000)

#define NO_LIMIT_NS (3600 * SECOND)

enum {
    /* A spinner charges the holder at every doubling of its attempts, and then at this interval. */
    SPINS_BETWEEN_REPORTS = 256,
    /* More than any allocator makes by default before it sleeps. */
    SPINS_UNTIL_UNFINISHED = 4096,
};

void wait_measure_block(void)
{
    if (!(call.state & CALL_BLOCK))
        return;
    call.state &= CALL_OPERATION;
    size_t (*block_size)(void *) = wrapped_allocator.block_size;
    size_t size = block_size && call.argument ? block_size((void *)call.argument) : 0;
    if (size)
        call_set(call.state | CALL_SIZE, size);
}

void lock_set_name(struct capture_lock *lock, unsigned arena, size_t block_bytes,
                   const char *format, ...)
{
    char name[sizeof lock->name] = {0};
    struct text text = TEXT_IN(name);
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    lock->arena = arena;
    lock->block_bytes = (uint32_t)block_bytes;
    memcpy(lock->name + 1, name + 1, sizeof name - 1);
    /* Release pairs with the acquire of whoever reads the live capture, who sees no half name. */
    __atomic_store_n(&lock->name[0], name[0], __ATOMIC_RELEASE);
}

static bool has_session(void)
{
    /* There is none yet if this process's threads were all started without a wrapper. */
    if (unlikely(!session.collector))
        session_begin_late();
    return session.collector != NULL;
}

/* A wait's lock in the present table, and the present time. */
struct step {
    struct thread *thread;
    struct capture_lock *lock;
    struct charge_state *charges;
    uint64_t ticks, now;
};

static struct step step_of(struct wait *wait)
{
    struct collector *collector = session.collector;
    struct step step = {.thread = thread_get(), .ticks = ticks_now()};

    if (wait->session != session.id) {
        wait->session = session.id;
        wait->is_unfinished = false;
        wait->queued_weight = 0;
    }
    thread_renew(step.thread, step.ticks);
    step.now = thread_moment(step.thread, step.ticks);
    step.lock = lock_add(collector, wait->lock, wait->allocator->index);
    step.charges = lock_charges(collector, step.lock);
    /* Every step ends a hand-off, so this is the first thread to come since the wake. */
    if (charge_is_in_handoff(step.charges))
        lock_count_ready(collector, step.charges, 0, step.now);
    return step;
}

static void draw_weight(struct wait *wait)
{
    struct thread *thread = thread_get();

    thread_renew(thread, wait->start_ticks);
    wait->weight = (uint16_t)thread_draw_weight(thread);
    wait->has_weight = true;
}

/* The time that no holder has been charged for yet. */
static uint64_t take_uncharged_ns(struct wait *wait, const struct step *step)
{
    uint64_t uncharged_ns =
        ticks_elapsed_ns(&step->thread->scale, wait->charged_ticks, step->ticks);

    wait->charged_ticks = step->ticks;
    return uncharged_ns <= SPIN_REPORT_MAX_NS && uncharged_ns <= step->now ? uncharged_ns : 0;
}

static void charge_spin_to_holder(struct wait *wait, const struct step *step)
{
    uint64_t spin_ns = take_uncharged_ns(wait, step);
    if (wait->weight && spin_ns)
        charge_add_spin(step->charges, wait->weight, spin_ns);
}

/* So that the wait is in the capture even if it never ends. */
static void list_as_unfinished(struct wait *wait, const struct step *step)
{
    struct capture_lock *lock = step->lock;

    if (wait->is_unfinished)
        return;
    wait->is_unfinished = true;
    wait->start_ns = thread_moment(step->thread, wait->start_ticks);
    queue_add(&lock->unfinished, 1, wait->start_ns);
    if (!atomic_load_explicit(&session.has_waited, memory_order_relaxed))
        session.has_waited = true;
    if (step->thread->described != wait->lock)
        record_describe_lock(lock);
    step->thread->described = wait->lock;
}

void wait_spin(struct wait *wait)
{
    uint32_t spins = ++wait->spins;

    if (spins & (spins - 1) && spins % SPINS_BETWEEN_REPORTS)
        return;
    if (!has_session())
        return;
    if (!wait->has_weight)
        draw_weight(wait);
    if (!wait->weight && spins < SPINS_UNTIL_UNFINISHED)
        return;

    struct step step = step_of(wait);
    charge_spin_to_holder(wait, &step);
    if (spins >= SPINS_UNTIL_UNFINISHED)
        list_as_unfinished(wait, &step);
}

static void join_exactly(struct wait *wait, const struct step *step, uint64_t since)
{
    charge_join(step->charges, 1, since, step->now);
    wait->queued_weight = 1;
    wait->due_ns = step->now + SCHEDULER_READ_DELAY_NS;
}

/* The thread has found the lock held, and will sleep. Returns a limit for that, after which it must
 * call this again: see scheduler_counters.c. */
static uint64_t wait_sleep(struct wait *wait)
{
    if (!wait->lock || !has_session())
        return NO_LIMIT_NS;
    struct step step = step_of(wait);

    list_as_unfinished(wait, &step);
    if (!wait->queued_weight) {
        if (wait->weight != 1)
            charge_spin_to_holder(wait, &step);
        join_exactly(wait, &step, step.now - take_uncharged_ns(wait, &step));
        return SCHEDULER_READ_DELAY_NS;
    }
    charge_seen_held(step.charges, step.now);
    if (step.now >= wait->due_ns)
        wait->due_ns = scheduler_read_all(thread_moment(step.thread, wait->charged_ticks),
                                          wait->due_ns, step.now);
    return wait->due_ns - step.now;
}

static long sleep_in_steps(struct wait *wait, void *word, long operation, long value,
                           const struct timespec *limit)
{
    uint64_t left_ns = limit ? timespec_ns(*limit) : UINT64_MAX;
    long result;

    /* A sleep with no limit would go on after a signal's handler, and one that has a limit ends. */
    do {
        uint64_t step_ns = smaller(wait_sleep(wait), left_ns);
        struct timespec step = os_timespec(step_ns);
        result = arch_syscall(SYS_futex, (long)word, operation, value, (long)&step, 0, 0);
        left_ns -= step_ns;
    } while ((result == -ETIMEDOUT && left_ns) || (result == -EINTR && !limit));
    return result;
}

long wait_on_futex(struct wait *wait, void *word, long operation, long value,
                   const struct timespec *limit, long bits)
{
    long result;

    if ((operation == FUTEX_WAIT || operation == FUTEX_WAIT_PRIVATE) && os_may_limit_waits()) {
        result = sleep_in_steps(wait, word, operation, value, limit);
    } else {
        wait_sleep(wait);
        result = arch_syscall(SYS_futex, (long)word, operation, value, (long)limit, 0, bits);
    }
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

int wait_on_mutex(struct wait *wait, pthread_mutex_t *mutex, int (*lock)(pthread_mutex_t *))
{
    int error = ETIMEDOUT;

    wait->is_on_mutex = true;
    /* A library that replaces the one may have mutexes that the other doesn't understand. */
    if (lock != pthread_mutex_lock || !os_may_limit_waits()) {
        wait_sleep(wait);
        return lock(mutex);
    }
    while (error == ETIMEDOUT) {
        uint64_t limit_ns = wait_sleep(wait);
        struct timespec until = os_timespec(os_clock_ns(CLOCK_MONOTONIC) + limit_ns);
        error = pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &until);
    }
    return error;
}

static void time_out(struct wait *wait)
{
    if (!wait->lock || !session.collector || wait->weight == 1)
        return;
    struct step step = step_of(wait);

    if (wait->queued_weight) {
        uint64_t slept_ns = ticks_elapsed_ns(&step.thread->scale, wait->charged_ticks, step.ticks);
        charge_withdraw(step.charges, wait->queued_weight, step.now - slept_ns, step.now);
    }
    list_as_unfinished(wait, &step);
    join_exactly(wait, &step, step.now - SAMPLED_WAIT_MAX_NS);
    wait->weight = 1;
}

/* For a wait that was not picked. It writes only if the lock has other waiters that were. */
static void end_handoff(struct wait *wait)
{
    const struct charge_state *charges = contended_lock((void *)wait->lock);

    if (charges && charge_is_in_handoff(charges)) {
        struct step step = step_of(wait);
        charge_seen_held(step.charges, step.now);
    }
}

/* Returns the limit for the sleep. */
static uint64_t sleep_soon(struct wait *wait)
{
    if (!wait->lock || !has_session())
        return NO_LIMIT_NS;
    if (!wait->has_weight)
        draw_weight(wait);
    if (wait->weight == 1)
        return wait_sleep(wait);
    if (!wait->weight) {
        end_handoff(wait);
        return SAMPLED_WAIT_MAX_NS;
    }

    struct step step = step_of(wait);
    if (wait->queued_weight)
        charge_seen_held(step.charges, step.now);
    else
        charge_join(step.charges, wait->weight, step.now - take_uncharged_ns(wait, &step),
                    step.now);
    wait->queued_weight = wait->weight;
    return SAMPLED_WAIT_MAX_NS;
}

void wait_sleep_on(struct wait *wait, atomic_int *lock, int value)
{
    struct timespec limit = os_timespec(sleep_soon(wait));

    /* This is the host's own call, so it is made whatever a seccomp filter says. */
    if (arch_syscall(SYS_futex, (long)lock, FUTEX_WAIT_PRIVATE, value,
                     wait->lock && os_may_limit_waits() ? (long)&limit : 0, 0, 0) == -ETIMEDOUT)
        time_out(wait);
}

static void leave_queues(struct wait *wait)
{
    if ((!wait->queued_weight && !wait->is_unfinished) || !session.collector)
        return;
    struct step step = step_of(wait);

    if (wait->queued_weight) {
        /* Unless wakes are noted under the lock, one may be left from before this wait. */
        uint64_t from = wait->is_on_mutex ? 0 : thread_moment(step.thread, wait->charged_ticks);
        lock_count_ready(session.collector, step.charges, from, step.now);
        charge_leave(step.charges, wait->queued_weight, step.now);
        /* Its unlock may wake nobody, if an earlier one has woken a thread that is yet to run. */
        if (wait->is_on_mutex)
            charge_note_wake(step.charges, step.now);
    }
    if (wait->is_unfinished)
        queue_add(&step.lock->unfinished, -1, wait->start_ns);
    wait->queued_weight = 0;
    wait->is_unfinished = false;
    wait->charged_ticks = step.ticks;
}

void wait_wake(struct wait *wait)
{
    if (wait->queued_weight)
        leave_queues(wait);
    else if (wait->lock)
        end_handoff(wait);
}

void wait_end(struct wait *wait, uint64_t end_ticks)
{
    if (!wait->lock)
        return;
    leave_queues(wait);
    if (wait->spins && wait->weight)
        unlock_note_inherited(wait->lock);
    if (has_session()) {
        struct event event =
            event_in_call(ROLE_WAITER, wait->allocator->index, wait->start_ticks, end_ticks);
        event.lock = wait->lock;
        event.is_sampled = wait->weight != 1;
        record_event(event);
    }
    wait->lock = 0;
}
