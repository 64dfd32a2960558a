#include "preload/record/wait.h"

#include <string.h>

#include "collector/common/text.h"
#include "preload/record/release.h"
#include "preload/state/allocator.h"
#include "preload/state/thread.h"

/* A spinner that takes longer than this between two reports has lost its CPU, and can't say who
 * held the lock meanwhile. */
#define SPIN_REPORT_MAX_NS UINT64_C(100000)

enum {
    /* A spinner tells the holder at every doubling of its attempts, and then at this interval. */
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
    size_t size = block_size ? block_size((void *)call.argument) : 0;
    if (size)
        call_begin(call.state | CALL_SIZE, size);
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
    memcpy(lock->name, name, sizeof name);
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
    return step;
}

static void draw_weight(struct wait *wait)
{
    struct thread *thread = thread_get();

    thread_renew(thread, wait->start_ticks);
    wait->weight = (uint16_t)thread_draw_weight(thread);
    wait->has_weight = true;
}

/* The time that the present holder has not been told of yet. */
static uint64_t take_untold_ns(struct wait *wait, const struct step *step)
{
    uint64_t untold_ns = ticks_elapsed_ns(&step->thread->scale, wait->told_ticks, step->ticks);

    wait->told_ticks = step->ticks;
    return untold_ns <= SPIN_REPORT_MAX_NS && untold_ns <= step->now ? untold_ns : 0;
}

static void tell_of_spinning(struct wait *wait, const struct step *step)
{
    uint64_t spin_ns = take_untold_ns(wait, step);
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
    tell_of_spinning(wait, &step);
    if (spins >= SPINS_UNTIL_UNFINISHED)
        list_as_unfinished(wait, &step);
}

void wait_sleep(struct wait *wait)
{
    if (!wait->lock || !has_session())
        return;
    struct step step = step_of(wait);

    list_as_unfinished(wait, &step);
    if (wait->queued_weight) {
        charge_seen_held(step.charges, step.now);
        return;
    }
    if (wait->weight != 1)
        tell_of_spinning(wait, &step);
    charge_join(step.charges, 1, step.now - take_untold_ns(wait, &step), step.now);
    wait->queued_weight = 1;
}

void wait_time_out(struct wait *wait)
{
    if (!wait->lock || !session.collector)
        return;
    struct step step = step_of(wait);

    if (wait->queued_weight) {
        uint64_t slept_ns = ticks_elapsed_ns(&step.thread->scale, wait->told_ticks, step.ticks);
        charge_withdraw(step.charges, wait->queued_weight, step.now - slept_ns, step.now);
    }
    list_as_unfinished(wait, &step);
    charge_join(step.charges, 1, step.now - SAMPLED_WAIT_MAX_NS, step.now);
    wait->queued_weight = wait->weight = 1;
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

const struct timespec *wait_sleep_soon(struct wait *wait)
{
    static const struct timespec limit = {.tv_nsec = SAMPLED_WAIT_MAX_NS};

    if (!wait->lock || !has_session())
        return NULL;
    if (!wait->has_weight)
        draw_weight(wait);
    if (wait->weight == 1) {
        wait_sleep(wait);
        return NULL;
    }
    if (!wait->weight) {
        end_handoff(wait);
        return &limit;
    }

    struct step step = step_of(wait);
    if (wait->queued_weight)
        charge_seen_held(step.charges, step.now);
    else
        charge_join(step.charges, wait->weight, step.now - take_untold_ns(wait, &step), step.now);
    wait->queued_weight = wait->weight;
    return &limit;
}

static void leave_queues(struct wait *wait)
{
    if ((!wait->queued_weight && !wait->is_unfinished) || !session.collector)
        return;
    struct step step = step_of(wait);

    if (wait->queued_weight)
        charge_leave(step.charges, wait->queued_weight, step.now);
    if (wait->is_unfinished)
        queue_add(&step.lock->unfinished, -1, wait->start_ns);
    wait->queued_weight = 0;
    wait->is_unfinished = false;
    wait->told_ticks = step.ticks;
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
        release_note_inherited(wait->lock);
    if (has_session()) {
        struct event event =
            event_in_call(ROLE_WAITER, wait->allocator->index, wait->start_ticks, end_ticks);
        event.lock = wait->lock;
        event.is_sampled = wait->weight != 1;
        record_event(event);
    }
    wait->lock = 0;
}
