/* Holds are judged from made-up counters, which include those of kernels that tests can't run on.
 * Sources: record/hold.c */
#include "preload/record/record.h"
#include "preload/state/state.h"
#include "tests/unit/unit.h"

#define START_NS (10 * SECOND)

struct session session;
THREAD_LOCAL struct thread this_thread;

/* In milliseconds. The census comes 10 ms into the hold, and all else is counted from there. */
static struct history {
    unsigned hold, cpu, ready, overdue;
    bool slept, is_gvisor;
} history;

void thread_register(void)
{
}

void thread_renew_now(struct thread *thread)
{
    (void)thread;
}

uint64_t os_clock_ns(clockid_t clock)
{
    return (uint64_t)clock;
}

static struct reading reading_at(unsigned ms, unsigned cpu, unsigned ready)
{
    return (struct reading){START_NS + ms * MILLISECOND, SECOND + cpu * MILLISECOND,
                            history.is_gvisor ? READY_UNKNOWN : 5 * SECOND + ready * MILLISECOND};
}

struct own_readings scheduler_read_self(uint64_t moment)
{
    assert_int_equal(moment, START_NS);
    return (struct own_readings){.after =
                                     history.hold > 10 ? reading_at(10, 0, 0) : (struct reading){0},
                                 .now = reading_at(history.hold, history.cpu, history.ready)};
}

uint64_t scheduler_overdue_ns(uint64_t from, uint64_t to)
{
    assert_true(from < to);
    return history.overdue * MILLISECOND;
}

struct usage thread_usage_now(void)
{
    struct reading now = reading_at(history.hold, history.cpu, history.ready);
    return (struct usage){now.at_ns, now.cpu_ns, history.slept, history.is_gvisor ? 0 : 100, false};
}

/* The thread has never waited, and has been kept from a CPU for seconds before. */
static unsigned own_parts(struct history given)
{
    history = given;
    this_thread.scale.ns_per_tick = UINT64_C(1) << 32;
    return hold_own_parts(START_NS + given.hold * MILLISECOND, given.hold * MILLISECOND);
}

#define OWN_PARTS(...) own_parts((struct history){__VA_ARGS__})

TEST(work_is_the_holders_own_however_busy_the_machine)
{
    assert_int_equal(OWN_PARTS(.hold = 100, .cpu = 10, .ready = 80), HOLD_PARTS);
    assert_int_equal(OWN_PARTS(.hold = 100000, .cpu = 1000, .ready = 98990), HOLD_PARTS);
}

TEST(a_starved_holder_is_charged_only_for_its_work)
{
    assert_int_equal(OWN_PARTS(.hold = 40, .ready = 30), 0);
    assert_int_equal(OWN_PARTS(.hold = 8, .ready = 8), 0);
    assert_int_equal(OWN_PARTS(.hold = 1024, .cpu = 10, .ready = 1004), 10);
}

TEST(sleep_is_the_holders_own_unless_the_waiters_were_stopped_too)
{
    assert_int_equal(OWN_PARTS(.hold = 100, .ready = 5, .slept = true), HOLD_PARTS);
    assert_int_equal(OWN_PARTS(.hold = 100, .overdue = 90, .slept = true), 0);
}

TEST(under_gvisor_only_clear_cases_are_judged)
{
    assert_int_equal(OWN_PARTS(.is_gvisor = true, .hold = 100, .cpu = 90), HOLD_PARTS);
    assert_int_equal(OWN_PARTS(.is_gvisor = true, .hold = 100, .slept = true), HOLD_PARTS);
    assert_int_equal(OWN_PARTS(.is_gvisor = true, .hold = 100, .cpu = 20, .slept = true),
                     HOLD_UNJUDGED);
    assert_int_equal(OWN_PARTS(.is_gvisor = true, .hold = 5, .cpu = 10), HOLD_UNJUDGED);
    assert_int_equal(OWN_PARTS(.is_gvisor = true, .hold = 100, .overdue = 90, .slept = true),
                     HOLD_UNJUDGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_the_holders_own_however_busy_the_machine),
        cmocka_unit_test(a_starved_holder_is_charged_only_for_its_work),
        cmocka_unit_test(sleep_is_the_holders_own_unless_the_waiters_were_stopped_too),
        cmocka_unit_test(under_gvisor_only_clear_cases_are_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
