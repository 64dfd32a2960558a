#include "collector/charge.h"
#include "tests/unit/table.h"

static struct charge_state lock;

static int reset(__attribute__((unused)) void **state)
{
    memset(&lock, 0, sizeof lock);
    return 0;
}

static void join(uint64_t now)
{
    charge_join(&lock, 1, now, now);
}

static struct charge release(uint64_t now)
{
    struct charge charge = {0};
    charge_take_exact(&lock, now, &charge);
    charge_take_samples(&lock, now, &charge);
    return charge;
}

static void assert_charge(struct charge charge, uint64_t wait_ns, uint64_t hold_ns, unsigned weight)
{
    assert_int_equal(charge.wait_ns, wait_ns);
    assert_int_equal(charge.hold_ns, hold_ns);
    assert_int_equal(charge.weight, weight);
}

TEST(a_holder_is_charged_for_every_waiter_up_to_its_release)
{
    assert_charge(release(50), 0, 0, 0);
    join(100);
    join(400);
    assert_charge(release(1000), 900 + 600, 750, 1);
}

TEST(nobody_is_charged_while_the_waiters_wake)
{
    join(100);
    join(100);
    release(1000);
    assert_charge(release(2000), 0, 0, 0);
    charge_leave(&lock, 1, 5000);
    assert_charge(release(5300), 300, 300, 1);
}

TEST(a_thread_that_barges_in_is_charged_from_when_it_is_seen)
{
    join(0);
    release(100);
    charge_seen_held(&lock, 700);
    charge_seen_held(&lock, 800);
    assert_charge(release(1000), 300, 300, 1);

    join(2000); /* Its failure shows that the lock is held again. */
    assert_charge(release(2100), 200, 100, 1);
}

TEST(a_day_long_hold_with_thousands_of_waiters_is_charged_in_full)
{
    const uint64_t day_ns = UINT64_C(24) * 3600 * 1000000000;
    for (unsigned i = 0; i < 70000; i++)
        join(day_ns);
    assert_charge(release(2 * day_ns), 70000 * day_ns, day_ns, 1);
}

TEST(a_copy_of_the_queue_charges_no_more_than_the_hold)
{
    join(0);
    join(0);
    assert_charge(charge_of(lock.exact, 1000, UINT64_MAX), 2000, 1000, 1);
    assert_charge(charge_of(lock.exact, 1000, 30), 60, 30, 1);
}

TEST(a_sample_counts_by_its_weight_and_is_charged_once)
{
    charge_add_spin(&lock, 8, 100);
    charge_add_spin(&lock, 8, 50);
    assert_charge(release(1000), 8 * 150, 150, 8);
    assert_false(charge_has_samples(&lock));

    charge_join(&lock, 4, 2000, 2000);
    assert_charge(release(2300), 4 * 300, 300, 4);
    assert_charge(release(2400), 0, 0, 0);
    charge_leave(&lock, 4, 2500);
    assert_false(charge_has_samples(&lock));
}

TEST(a_sample_that_turns_long_is_charged_exactly)
{
    charge_join(&lock, 64, 0, 0);
    charge_join(&lock, 4, 400, 400);
    charge_withdraw(&lock, 64, 0, 500);
    charge_join(&lock, 1, 0, 500);
    assert_charge(release(600), 600 + 4 * 200, 600, 1);
}

TEST(random_histories_charge_what_a_tick_by_tick_model_does)
{
    unsigned short seed[3] = {1, 2, 3};
    unsigned waiters = 0;
    uint64_t owed_ns = 0;
    bool held = true;

    for (uint64_t now = 1; now < 100000; now++) {
        owed_ns += held ? waiters : 0;
        unsigned event = random_below(seed, 8);
        if (event == 0 && waiters < 16) {
            join(now);
            waiters++;
            held = true;
        } else if (event == 1 && waiters && held) {
            assert_int_equal(release(now).wait_ns, owed_ns);
            owed_ns = 0;
            held = false;
        } else if (event == 2 && !held) {
            charge_seen_held(&lock, now);
            held = true;
        } else if (event > 2 && !held) {
            charge_leave(&lock, 1, now);
            waiters--;
            held = true;
        }
        assert_int_equal(charge_has_sleepers(&lock), waiters > 0);
    }
}

enum {
    ROUNDS = 20000
};

static _Atomic uint64_t charged_ns;

static void *spin_and_release(void *unused)
{
    for (uint64_t now = 0; now < ROUNDS; now++) {
        charge_add_spin(&lock, 2, 5);
        struct charge charge = {0};
        charge_take_samples(&lock, now, &charge);
        charged_ns += charge.wait_ns;
        join(now);
        charge_leave(&lock, 1, now);
    }
    return unused;
}

TEST(threads_that_race_lose_no_charge_and_leave_empty_queues)
{
    run_on_threads(spin_and_release);
    assert_int_equal(charged_ns + release(ROUNDS).wait_ns, TEST_THREADS * ROUNDS * 2 * 5);
    assert_false(charge_has_sleepers(&lock) || charge_has_samples(&lock));
}

TEST(a_wake_costs_each_queued_thread_the_time_until_somebody_runs)
{
    enum {
        WOKEN = 1 << 20,
        GAP = 1 << 22,
    };
    struct charge_state charges = {0};

    charge_join(&charges, 1, 0, 0);
    charge_join(&charges, 8, 0, 0);
    charge_note_wake(&charges, WOKEN);
    assert_int_equal(charge_take_wake(&charges, WOKEN + GAP / 2, WOKEN + GAP), 0);
    assert_int_equal(charge_take_wake(&charges, 0, WOKEN + GAP), 9 * GAP);
    assert_int_equal(charge_take_wake(&charges, 0, WOKEN + GAP), 0);

    charge_note_wake(&charges, WOKEN);
    assert_int_equal(charge_take_wake(&charges, 0, WOKEN + WAKE_UP_MAX_NS / 2), 0);
    charge_note_wake(&charges, WOKEN);
    assert_int_equal(charge_take_wake(&charges, 0, WOKEN / 2), 0);

    uint64_t a_year = UINT64_C(1) << 55;
    charge_note_wake(&charges, a_year - GAP / 2);
    assert_int_equal(charge_take_wake(&charges, 0, a_year + GAP / 2), 9 * GAP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wake_costs_each_queued_thread_the_time_until_somebody_runs),
        cmocka_unit_test_setup(a_holder_is_charged_for_every_waiter_up_to_its_release, reset),
        cmocka_unit_test_setup(nobody_is_charged_while_the_waiters_wake, reset),
        cmocka_unit_test_setup(a_thread_that_barges_in_is_charged_from_when_it_is_seen, reset),
        cmocka_unit_test_setup(a_day_long_hold_with_thousands_of_waiters_is_charged_in_full, reset),
        cmocka_unit_test_setup(a_copy_of_the_queue_charges_no_more_than_the_hold, reset),
        cmocka_unit_test_setup(a_sample_counts_by_its_weight_and_is_charged_once, reset),
        cmocka_unit_test_setup(a_sample_that_turns_long_is_charged_exactly, reset),
        cmocka_unit_test_setup(random_histories_charge_what_a_tick_by_tick_model_does, reset),
        cmocka_unit_test_setup(threads_that_race_lose_no_charge_and_leave_empty_queues, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
