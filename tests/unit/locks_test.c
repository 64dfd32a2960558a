#include "collector/locks.h"
#include "tests/unit/table.h"

#define ADDRESS(number) (UINT64_C(0x7f0000000000) + 64 * (uint64_t)(number))

static void assert_charge(struct lock_charge charge, unsigned waiters, uint64_t wait_ns)
{
    assert_int_equal(charge.waiters, waiters);
    assert_int_equal(charge.wait_ns, wait_ns);
}

TEST(locks_are_found_once_added_and_those_without_room_share_record_0)
{
    for (unsigned i = 1; i < COLLECTOR_LOCKS; i++) {
        assert_null(lock_find(collector, ADDRESS(i)));
        assert_int_equal(lock_add(collector, ADDRESS(i))->address, ADDRESS(i));
    }
    for (unsigned i = 1; i < COLLECTOR_LOCKS; i++) {
        assert_ptr_equal(lock_find(collector, ADDRESS(i)), &table->locks[i]);
        assert_ptr_equal(lock_add(collector, ADDRESS(i)), &table->locks[i]);
    }
    assert_ptr_equal(lock_add(collector, ADDRESS(0)), &table->locks[0]);
    assert_null(lock_find(collector, ADDRESS(0)));
}

TEST(a_holder_is_charged_for_every_waiter_up_to_its_release)
{
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    assert_charge(lock_release(lock, 50), 0, 0);
    lock_join(lock, 100);
    lock_join(lock, 400);
    assert_charge(lock_release(lock, 1000), 2, 900 + 600);
}

TEST(nobody_is_charged_while_the_waiters_wake)
{
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    lock_join(lock, 100);
    lock_join(lock, 100);
    lock_release(lock, 1000);
    assert_true(lock_is_in_handoff(lock));
    assert_charge(lock_release(lock, 2000), 0, 0);

    lock_leave(lock, 100, 5000);
    assert_false(lock_is_in_handoff(lock));
    assert_charge(lock_release(lock, 5300), 1, 300);
}

TEST(a_thread_that_barges_in_is_charged_from_when_it_is_seen)
{
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    lock_join(lock, 0);
    lock_release(lock, 100);
    lock_seen_held(lock, 700);
    lock_seen_held(lock, 800);
    assert_charge(lock_release(lock, 1000), 1, 300);

    lock_join(lock, 2000); /* Its failure shows that the lock is held again. */
    assert_charge(lock_release(lock, 2100), 2, 200);
}

TEST(unfinished_waits_are_timed_however_late_in_the_run)
{
    const uint64_t year_ns = UINT64_C(365) * 24 * 3600 * 1000000000;
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    for (unsigned i = 0; i < 2000; i++)
        lock_join(lock, year_ns + i);
    for (unsigned i = 2; i < 2000; i++)
        lock_leave(lock, year_ns + i, year_ns + 3000);

    assert_int_equal(queue_count(lock->unfinished), 2);
    assert_int_equal(queue_elapsed(lock->unfinished, year_ns + 5000), 5000 + 4999);
    assert_int_equal(queue_elapsed(lock->unfinished, year_ns - 1), 0);
}

TEST(random_histories_charge_what_a_tick_by_tick_model_does)
{
    unsigned short seed[3] = {1, 2, 3};
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    uint64_t joined[16];
    unsigned waiters = 0;
    uint64_t owed_ns = 0;
    bool held = true;

    for (uint64_t now = 1; now < 100000; now++) {
        owed_ns += held ? waiters : 0;
        unsigned event = random_below(seed, 8);
        if (event == 0 && waiters < 16) {
            lock_join(lock, joined[waiters++] = now);
            held = true;
        } else if (event == 1 && waiters && held) {
            assert_charge(lock_release(lock, now), waiters, owed_ns);
            owed_ns = 0;
            held = false;
        } else if (event == 2 && !held) {
            lock_seen_held(lock, now);
            held = true;
        } else if (event > 2 && !held) {
            lock_leave(lock, joined[--waiters], now);
            held = true;
        }
        assert_int_equal(lock_has_waiters(lock), waiters > 0);
    }
}

TEST(a_thread_is_counted_once_at_each_lock)
{
    struct capture_lock *lock = lock_add(collector, ADDRESS(1));
    struct capture_lock *other = lock_add(collector, ADDRESS(2));
    for (unsigned round = 0; round < 3; round++)
        for (uint32_t thread = 0; thread < 2000; thread++)
            lock_note_thread(collector, lock, thread, round == 1 && thread < 10);
    lock_note_thread(collector, other, 1, true);
    lock_note_thread(collector, other, 1, true);

    assert_int_equal(lock->threads, 2000);
    assert_int_equal(lock->allocating_threads, 10);
    assert_int_equal(other->threads, 1);
    assert_int_equal(other->allocating_threads, 1);
}

enum {
    RACED_LOCKS = 100,
    RACED_ROUNDS = 200,
};

static void *wait_for_every_lock(void *number)
{
    unsigned thread = *(unsigned *)number;
    for (uint64_t now = 0; now < RACED_LOCKS * RACED_ROUNDS; now++) {
        struct capture_lock *lock = lock_add(collector, ADDRESS(now % RACED_LOCKS));
        lock_join(lock, now);
        lock_leave(lock, now, now + 1);
        lock_count_wait(lock, 1 + thread);
        lock_note_thread(collector, lock, thread, true);
        lock_release(lock, now + 2);
        lock_count_wake(lock, 2);
    }
    return NULL;
}

TEST(threads_that_race_leave_exact_counts_and_empty_queues)
{
    run_on_threads(wait_for_every_lock);
    for (unsigned i = 0; i < RACED_LOCKS; i++) {
        struct capture_lock *lock = lock_find(collector, ADDRESS(i));
        assert_int_equal(lock->count, TEST_THREADS * RACED_ROUNDS);
        assert_int_equal(lock->wait_ns, TEST_THREADS * (TEST_THREADS + 1) / 2 * RACED_ROUNDS);
        assert_int_equal(lock->max_wait_ns, TEST_THREADS);
        assert_int_equal(lock->wake_count, lock->count);
        assert_int_equal(lock->wake_ns, 2 * lock->count);
        assert_int_equal(lock->threads, TEST_THREADS);
        assert_int_equal(lock->unfinished, 0);
        assert_charge(lock_release(lock, 1000000), 0, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(locks_are_found_once_added_and_those_without_room_share_record_0),
        TABLE_TEST(a_holder_is_charged_for_every_waiter_up_to_its_release),
        TABLE_TEST(nobody_is_charged_while_the_waiters_wake),
        TABLE_TEST(a_thread_that_barges_in_is_charged_from_when_it_is_seen),
        TABLE_TEST(unfinished_waits_are_timed_however_late_in_the_run),
        TABLE_TEST(random_histories_charge_what_a_tick_by_tick_model_does),
        TABLE_TEST(a_thread_is_counted_once_at_each_lock),
        TABLE_TEST(threads_that_race_leave_exact_counts_and_empty_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
