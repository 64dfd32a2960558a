/* What the scheduler has given each thread, at a few recent moments. */
#include "preload/record/record.h"

#include "preload/base/proc.h"

enum {
    READINGS = 2048,
    /* A thread's clock costs a fraction of a microsecond, and its file in /proc several. */
    THREADS_WITH_READY_TIME = 64,
    /* Readings of all threads take at most one part in this many of one CPU. */
    PAUSE_PER_COST = 100,
    /* A waiter sleeps for this part of its time so far, so a lock that is stuck costs little. */
    SLEEPS_PER_WAIT = 4,
};

static struct {
    _Atomic uint64_t allowed_ns;         /* when the next reading of all threads may begin */
    _Atomic uint64_t due_ns;             /* of the waiter that woke last */
    _Atomic uint64_t late_from, late_to; /* the last time that one woke far too late */
    _Atomic uint64_t written;
    struct kept {
        _Atomic long thread; /* 0 while the rest changes */
        _Atomic uint64_t at_ns, cpu_ns, ready_ns;
    } ring[READINGS];
} counters;

void scheduler_begin_session(void)
{
    counters.allowed_ns = counters.due_ns = counters.late_to = counters.written = 0;
}

static uint64_t ready_ns_of(long thread)
{
    char path[48];
    struct text text = TEXT_IN(path);

    text_add(&text, "/proc/self/task/%lu/schedstat", thread);
    return os_second_number_in(path);
}

static struct reading read_and_keep(long thread, bool with_ready_time)
{
    struct reading reading = {.at_ns = session_now()};

    reading.cpu_ns = threads_cpu_ns(thread);
    reading.ready_ns = with_ready_time ? ready_ns_of(thread) : READY_UNKNOWN;

    struct kept *kept = &counters.ring[counters.written++ % READINGS];
    kept->thread = 0;
    kept->at_ns = reading.at_ns;
    kept->cpu_ns = reading.cpu_ns;
    kept->ready_ns = reading.ready_ns;
    kept->thread = thread;
    return reading;
}

static bool read_one_of_all(long thread, unsigned count)
{
    return read_and_keep(thread, count < THREADS_WITH_READY_TIME).cpu_ns;
}

uint64_t scheduler_read_all(uint64_t since, uint64_t due, uint64_t now)
{
    uint64_t next_due = now + larger(SCHEDULER_READ_DELAY_NS, (now - since) / SLEEPS_PER_WAIT);
    uint64_t allowed = counters.allowed_ns;

    if (now - due > SCHEDULER_READ_DELAY_NS) {
        counters.late_from = due;
        counters.late_to = now;
    }
    counters.due_ns = next_due;
    /* The second is a limit for a thread that never finishes, as one that leaves by longjmp. */
    if (now < allowed ||
        !atomic_compare_exchange_strong(&counters.allowed_ns, &allowed, now + SECOND))
        return next_due;

    uint64_t start_cpu_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    threads_visit("/proc/self/task", read_one_of_all, READINGS - 1);
    cpus_sample(session_process());
    uint64_t cost_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    counters.allowed_ns =
        now + larger(SCHEDULER_READ_DELAY_NS / 2, smaller(cost_ns * PAUSE_PER_COST, SECOND));
    return next_due;
}

struct own_readings scheduler_read_self(uint64_t moment)
{
    long self = SYSCALL(gettid);
    struct own_readings own = {0};

    for (uint64_t i = 0, used = smaller(counters.written, READINGS); i < used; i++) {
        const struct kept *kept = &counters.ring[i];
        if (kept->thread != self)
            continue;
        struct reading reading = {kept->at_ns, kept->cpu_ns, kept->ready_ns};
        if (kept->thread != self || kept->at_ns != reading.at_ns)
            continue;
        if (reading.at_ns >= moment) {
            if (!own.after.at_ns || reading.at_ns < own.after.at_ns)
                own.after = reading;
        } else if (reading.at_ns > own.before.at_ns && reading.ready_ns != READY_UNKNOWN) {
            own.before = reading;
        }
    }
    own.now = read_and_keep(self, true);
    return own;
}

uint64_t scheduler_overdue_ns(uint64_t from, uint64_t to)
{
    uint64_t due = larger(from + SCHEDULER_READ_DELAY_NS, counters.due_ns);

    /* After a stop, the holder may run before the waiters do, or after. */
    return saturated_difference(to, due) +
           saturated_difference(smaller(to, counters.late_to), larger(from, counters.late_from));
}
