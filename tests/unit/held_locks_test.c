#include "collector/collector.h"
#include "tests/unit/table.h"

static void add_hold(unsigned lane, uint64_t id, unsigned lock)
{
    lock_add(collector, 0x1000 + lock, 0);
    struct sample sample = {.stack = numbered_stack(id),
                            .role = ROLE_HOLDER,
                            .held_lock = (uint16_t)lock_index(collector, 0x1000 + lock),
                            .wait_ns = lock};
    collector_add(collector, lane, &sample);
}

static uint64_t caused_at(const struct capture *capture, uint64_t id, unsigned lock)
{
    uint64_t total = 0;
    for (size_t i = 0; i < capture->tally_count; i++)
        if (capture->held_locks[i] == lock && stack_id(capture, &capture->tallies[i]) == id)
            total += capture->tallies[i].sums[SUM_WAIT_NS];
    return total;
}

TEST(a_holder_is_counted_exactly_for_each_lock)
{
    for (unsigned i = 0; i < 3000; i++)
        add_hold(i % 4, 1, 1 + i % 3);

    struct capture capture = {0};
    struct capture_header *compact = table_compact();
    assert_null(open_bytes(&capture, compact, compact->file_bytes));
    for (unsigned lock = 0; lock <= 3; lock++)
        assert_int_equal(caused_at(&capture, 1, lock), 1000 * lock);
    free(compact);
}

TEST(many_locks_do_not_crowd_out_stacks)
{
    for (unsigned id = 1; id <= 200; id++)
        for (unsigned lock = 1; lock <= 1000; lock++)
            add_hold(1, id, lock);
    add_hold(1, 1, 7);

    struct capture capture = table_open();
    assert_in_range(collector->tallies_used, 1, COLLECTOR_SHARED_TALLIES / 4);
    assert_int_equal(sum_of(&capture, 0, SUM_EVENTS), 0);
    assert_int_equal(caused_at(&capture, 1, 7), 2 * 7);
    assert_int_equal(caused_at(&capture, 200, 0), 1000 * 1001 / 2);
}

TEST(a_lock_that_the_capture_lacks_is_refused)
{
    struct capture capture;
    add_hold(1, 1, 1);
    table->held_locks[collector->tallies_used - 1] = COLLECTOR_LOCKS;
    assert_non_null(open_bytes(&capture, table, sizeof *table));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(a_holder_is_counted_exactly_for_each_lock),
        TABLE_TEST(many_locks_do_not_crowd_out_stacks),
        TABLE_TEST(a_lock_that_the_capture_lacks_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
