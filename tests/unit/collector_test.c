#include "collector/internal.h"
#include "tests/unit/table.h"

TEST(equal_stacks_share_a_number_and_others_do_not)
{
    const uint64_t frames[] = {1, 2, 3};
    const uint64_t swapped[] = {1, 3, 2};
    uint32_t number = collector_stack(collector, frames, 3, 0);

    assert_int_not_equal(number, 0);
    assert_int_equal(collector_stack(collector, frames, 3, 0), number);
    assert_int_not_equal(collector_stack(collector, frames, 2, 0), number);
    assert_int_not_equal(collector_stack(collector, swapped, 3, 0), number);
    assert_int_not_equal(collector_stack(collector, frames, 3, STACK_TRUNCATED), number);
    assert_int_not_equal(collector_stack(collector, frames, 0, 0), 0);
}

/* The second frame that makes a two-frame stack's hash 0. */
static uint64_t cancelling_frame(uint64_t first_frame)
{
    /* Newton's method doubles the correct bits of the multiplier's inverse in each round. */
    uint64_t inverse = HASH_MULTIPLIER;
    for (int round = 0; round < 5; round++)
        inverse *= 2 - HASH_MULTIPLIER * inverse;
    return -hash_add(hash_add(2 << 16, first_frame), 0) * inverse;
}

TEST(stacks_with_one_hash_stay_apart)
{
    const uint64_t first[] = {1, cancelling_frame(1)};
    const uint64_t second[] = {2, cancelling_frame(2)};
    assert_int_equal(stack_hash(first, 2, 0), stack_hash(second, 2, 0));
    assert_int_not_equal(collector_stack(collector, first, 2, 0),
                         collector_stack(collector, second, 2, 0));
}

TEST(one_shard_holds_16000_stacks_of_32_frames)
{
    enum {
        STACKS = 16000
    };
    for (unsigned id = 1; id <= STACKS; id++)
        add_wait(1, id, 5, id);

    struct capture capture = table_open();
    unsigned found = 0;
    for (size_t i = 0; i < capture.tally_count; i++) {
        const struct capture_tally *tally = &capture.tallies[i];
        if (!tally->sums[SUM_EVENTS])
            continue;
        assert_int_equal(stack_id(&capture, tally), ++found);
        assert_int_equal(tally->sums[SUM_EVENTS], 1);
        assert_int_equal(tally->sums[SUM_WAIT_NS], found);
    }
    assert_int_equal(found, STACKS);
}

TEST(full_table_keeps_exact_totals_and_admits_a_late_hot_stack)
{
    enum {
        ONE_OFFS = 1000000,
        HOT_ID = 2 * ONE_OFFS,
        HOT_WAITS = 1000,
    };
    for (unsigned id = 1; id <= ONE_OFFS; id++)
        add_wait(1, id, id % SIZE_CLASSES, 3);
    for (unsigned i = 1; i <= HOT_WAITS; i++) {
        add_wait(1, HOT_ID, 7, 3);
        add_wait(1, ONE_OFFS + i, 7, 3);
    }

    struct capture capture = table_open();
    assert_int_equal(sum_of(&capture, ANY_STACK, SUM_EVENTS), ONE_OFFS + 2 * HOT_WAITS);
    assert_int_equal(sum_of(&capture, ANY_STACK, SUM_WAIT_NS), 3 * (ONE_OFFS + 2 * HOT_WAITS));
    assert_in_range(sum_of(&capture, HOT_ID, SUM_EVENTS), HOT_WAITS - 10, HOT_WAITS);
    assert_in_range(sum_of(&capture, 0, SUM_EVENTS), ONE_OFFS / 2, ONE_OFFS - 16000);
}

TEST(full_table_keeps_the_totals_of_each_system_call)
{
    enum {
        EACH = 50000,
        CALLS = 3,
    };
    uint64_t sums[KERNEL_CALLS][SUM_COUNT] = {0};

    for (unsigned i = 0; i < EACH * KERNEL_CALLS; i++) {
        unsigned kind = i % KERNEL_CALLS;
        struct sample sample = {.stack = numbered_stack(i + 1),
                                .role = (uint8_t)(ROLE_KERNEL + kind),
                                .size_class = (uint8_t)(i % SIZE_CLASSES),
                                .weight = CALLS,
                                .wait_ns = 7,
                                .returned_bytes = kind};
        collector_add(collector, 1, &sample);
    }

    struct capture capture = table_open();
    assert_true(sum_of(&capture, 0, SUM_EVENTS) > 0);
    for (size_t i = 0; i < capture.tally_count; i++)
        for (unsigned sum = 0; role_is_kernel(capture.tallies[i].role) && sum < SUM_COUNT; sum++)
            sums[capture.tallies[i].role - ROLE_KERNEL][sum] += capture.tallies[i].sums[sum];
    for (unsigned kind = 0; kind < KERNEL_CALLS; kind++) {
        assert_int_equal(sums[kind][SUM_EVENTS], EACH * CALLS);
        assert_int_equal(sums[kind][SUM_WAIT_NS], EACH * 7);
        assert_int_equal(sums[kind][SUM_RETURNED_BYTES], EACH * kind);
    }
}

TEST(spent_tallies_still_admit_a_late_hot_stack)
{
    enum {
        STACKS = 2 * COLLECTOR_TALLIES / SIZE_CLASSES
    };
    for (unsigned id = 1; id <= STACKS; id++)
        for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
            add_wait(1, id, size_class, 1);
    for (unsigned i = 0; i < 1000; i++)
        add_wait(1, STACKS + 1, 3, 1);

    struct capture capture = table_open();
    assert_int_equal(sum_of(&capture, ANY_STACK, SUM_EVENTS), STACKS * SIZE_CLASSES + 1000);
    assert_in_range(sum_of(&capture, STACKS + 1, SUM_EVENTS), 990, 1000);
    assert_int_not_equal(sum_of(&capture, 0, SUM_EVENTS), 0);
}

TEST(a_wait_counts_where_it_ended_and_its_time_where_it_was_spent)
{
    const uint64_t unit = timeline_start_ns(1);
    struct sample sample = {.role = ROLE_WAITER, .end_ns = 5 * unit + 10, .wait_ns = unit + 30};
    collector_add(collector, 1, &sample);

    const struct capture_count *timeline = table->lanes[1].timeline;
    assert_int_equal(timeline[3].wait_ns, 20);
    assert_int_equal(timeline[4].wait_ns, unit);
    assert_int_equal(timeline[5].wait_ns, 10);
    assert_int_equal(timeline[4].count, 0);
    assert_int_equal(timeline[5].count, 1);
    assert_int_equal(table->lanes[1].latest_ns, sample.end_ns);
}

TEST(a_lane_has_one_owner_at_a_time)
{
    bool taken[COLLECTOR_LANES] = {false};
    for (unsigned i = 1; i < COLLECTOR_LANES; i++) {
        unsigned lane = collector_enter(collector, i > 1 ? i - 1 : 1);
        assert_in_range(lane, 1, COLLECTOR_LANES - 1);
        assert_false(taken[lane]);
        taken[lane] = true;
    }
    assert_int_equal(collector_enter(collector, 9), LANE_SHARED);
    collector_leave(collector, 9);
    assert_int_equal(collector_enter(collector, 9), 9);
}

enum {
    RACED_STACKS = 200,
    RACED_ROUNDS = 150,
};

static void *record_the_same_stacks(void *number)
{
    for (unsigned i = 0; i < RACED_STACKS * RACED_ROUNDS; i++) {
        /* Half of the threads share a lane, and the others all ask for the same one. */
        unsigned lane = *(unsigned *)number % 2 ? LANE_SHARED : collector_enter(collector, 1);
        add_wait(lane, 1 + i % RACED_STACKS, 2, 10);
        collector_leave(collector, lane);
    }
    return NULL;
}

TEST(threads_that_race_lose_no_wait)
{
    run_on_threads(record_the_same_stacks);

    struct capture capture = table_open();
    capture.tally_count = collector->tallies_used;
    for (unsigned id = 1; id <= RACED_STACKS; id++) {
        assert_int_equal(sum_of(&capture, id, SUM_EVENTS), TEST_THREADS * RACED_ROUNDS);
        assert_int_equal(sum_of(&capture, id, SUM_WAIT_NS), 10 * TEST_THREADS * RACED_ROUNDS);
    }
    uint64_t in_histogram = 0;
    for (size_t i = 0; i < capture.lane_count; i++)
        in_histogram += capture.lanes[i].histogram[histogram_bucket(10)];
    assert_int_equal(in_histogram, TEST_THREADS * RACED_STACKS * RACED_ROUNDS);
}

TEST(modules_are_known_by_path_and_build_id)
{
    const uint8_t old_id[] = {1, 2, 3};
    const uint8_t new_id[] = {1, 2, 4};
    unsigned module = collector_module(collector, "/lib/a.so", old_id, 3, MODULE_LIBC);

    assert_string_equal(&table->paths[table->modules[module].path], "/lib/a.so");
    assert_int_equal(table->modules[module].flags, MODULE_LIBC);
    assert_int_equal(collector_module(collector, "/lib/a.so", old_id, 3, 0), module);
    assert_int_equal(collector_module(collector, "/lib/a.so", new_id, 3, 0), module + 1);
    assert_int_equal(collector_module(collector, "/lib/b.so", old_id, 3, 0), module + 2);
    assert_int_equal(collector_module(collector, "/lib/a.so", NULL, 0, 0), module + 3);
}

TEST(modules_without_room_get_index_0)
{
    for (uint32_t id = 1; id < COLLECTOR_MODULES + 10; id++)
        assert_int_equal(collector_module(collector, "/m", (uint8_t *)&id, sizeof id, 0),
                         id < COLLECTOR_MODULES ? id : 0);
    table_open();
}

TEST(thread_names_are_counted_and_those_without_room_share_index_0)
{
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned i = 1; i < CAPTURE_NAMES + 10; i++) {
            char name[CAPTURE_NAME_BYTES] = {(char)('a' + i % 26), (char)('a' + i / 26)};
            assert_int_equal(collector_thread_name(collector, name), i < CAPTURE_NAMES ? i : 0);
        }
    }
    assert_string_equal(table->names[1].text, "ba");
    assert_int_equal(table->names[1].threads, 2);
    assert_int_equal(table->names[0].threads, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(equal_stacks_share_a_number_and_others_do_not),
        TABLE_TEST(stacks_with_one_hash_stay_apart),
        TABLE_TEST(one_shard_holds_16000_stacks_of_32_frames),
        TABLE_TEST(full_table_keeps_exact_totals_and_admits_a_late_hot_stack),
        TABLE_TEST(full_table_keeps_the_totals_of_each_system_call),
        TABLE_TEST(spent_tallies_still_admit_a_late_hot_stack),
        TABLE_TEST(a_wait_counts_where_it_ended_and_its_time_where_it_was_spent),
        TABLE_TEST(a_lane_has_one_owner_at_a_time),
        TABLE_TEST(threads_that_race_lose_no_wait),
        TABLE_TEST(modules_are_known_by_path_and_build_id),
        TABLE_TEST(modules_without_room_get_index_0),
        TABLE_TEST(thread_names_are_counted_and_those_without_room_share_index_0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
