#include "collector/collector.h"
#include "tests/unit/table.h"

#define ADDRESS(number) (UINT64_C(0x7f0000000000) + 64 * (uint64_t)(number))

TEST(locks_are_found_once_added_and_those_without_room_share_record_0)
{
    for (unsigned i = 1; i < COLLECTOR_LOCKS; i++) {
        assert_null(lock_find(collector, ADDRESS(i)));
        assert_int_equal(lock_add(collector, ADDRESS(i), 0)->address, ADDRESS(i));
    }
    for (unsigned i = 1; i < COLLECTOR_LOCKS; i++) {
        assert_ptr_equal(lock_find(collector, ADDRESS(i)), &table->locks[i]);
        assert_ptr_equal(lock_add(collector, ADDRESS(i), 0), &table->locks[i]);
    }
    assert_ptr_equal(lock_add(collector, ADDRESS(0), 0), &table->locks[0]);
    assert_null(lock_find(collector, ADDRESS(0)));
}

TEST(unfinished_waits_are_timed_however_many_and_however_long)
{
    const uint64_t day_ns = UINT64_C(24) * 3600 * 1000000000;
    struct queue *queue = &lock_add(collector, ADDRESS(1), 0)->unfinished;
    for (unsigned i = 0; i < 100000; i++)
        queue_add(queue, 1, 3650 * day_ns + i % 2);
    assert_int_equal(queue_elapsed(*queue, 3651 * day_ns), 100000 * day_ns - 50000);

    for (unsigned i = 2; i < 100000; i++)
        queue_add(queue, -1, 3650 * day_ns + i % 2);
    assert_int_equal(queue->count, 2);
    assert_int_equal(queue_elapsed(*queue, 3650 * day_ns + 5000), 5000 + 4999);
    assert_int_equal(queue_elapsed(*queue, 3650 * day_ns - 1), 0);
}

TEST(a_thread_is_counted_once_at_each_lock)
{
    struct capture_lock *lock = lock_add(collector, ADDRESS(1), 0);
    struct capture_lock *other = lock_add(collector, ADDRESS(2), 0);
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
    RACED_LOCKS = 2 * CAPTURE_LANE_LOCKS,
    RACED_ROUNDS = 200,
};

static void *wait_for_every_lock(void *number)
{
    unsigned thread = *(unsigned *)number;
    for (uint64_t now = 0; now < RACED_LOCKS * RACED_ROUNDS; now++) {
        struct capture_lock *lock = lock_add(collector, ADDRESS(now % RACED_LOCKS), 0);
        unsigned lane = collector_enter(collector, 1 + thread % 2);
        queue_add(&lock->unfinished, 1, now);
        queue_add(&lock->unfinished, -1, now);
        lock_count_wait(collector, lane, lock, 1 + thread);
        lock_note_thread(collector, lock, thread, true);
        lock_count_wake(collector, lane, lock, 2);
        collector_leave(collector, lane);
    }
    return NULL;
}

TEST(threads_that_race_leave_exact_counts_and_empty_queues)
{
    run_on_threads(wait_for_every_lock);
    struct capture_header *compact = table_compact();
    struct capture capture = {0};
    assert_null(open_bytes(&capture, compact, compact->file_bytes));
    free(compact);

    for (unsigned i = 0; i < RACED_LOCKS; i++) {
        const struct capture_lock *lock = &capture.locks[lock_index(collector, ADDRESS(i))];
        assert_int_equal(lock->counts.count, TEST_THREADS * RACED_ROUNDS);
        assert_int_equal(lock->counts.wait_ns,
                         TEST_THREADS * (TEST_THREADS + 1) / 2 * RACED_ROUNDS);
        assert_int_equal(lock->counts.max_wait_ns, TEST_THREADS);
        assert_int_equal(lock->counts.wake_count, lock->counts.count);
        assert_int_equal(lock->counts.wake_ns, 2 * lock->counts.count);
        assert_int_equal(lock->threads, TEST_THREADS);
        assert_int_equal(lock->unfinished.count | lock->unfinished.moments, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(locks_are_found_once_added_and_those_without_room_share_record_0),
        TABLE_TEST(unfinished_waits_are_timed_however_many_and_however_long),
        TABLE_TEST(a_thread_is_counted_once_at_each_lock),
        TABLE_TEST(threads_that_race_leave_exact_counts_and_empty_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
