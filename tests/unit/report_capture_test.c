/* From a capture's figures to a report's. */
#include "report/analysis/analysis.h"
#include "tests/unit/made_capture.h"

static const struct stack *stack_at(const struct report *report, guint rank)
{
    assert_in_range(rank, 0, report->stacks[STACK_WAITER]->len - 1);
    return report->stacks[STACK_WAITER]->pdata[rank];
}

TEST(shards_and_lanes_add_up_to_one_stack)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 500, 1000, 2000);
    made_waits(made, 0x100, 200, 3000, 16);
    made_waits(made, 0, 7, 9000, 16);
    struct report *report = made_report(made);

    assert_int_equal(report->stacks[STACK_WAITER]->len, 1);
    const struct stack *stack = stack_at(report, 0);
    assert_int_equal(stack->count, 700);
    assert_int_equal(stack->wait_ns, 1100000);
    assert_int_equal(stack->max_wait_ns, 3000);
    assert_int_equal(stack->size_classes->len, 2);
    assert_int_equal(g_array_index(stack->size_classes, struct size_range, 1).min, 1033);
    assert_int_equal(g_array_index(stack->size_classes, struct size_range, 1).count, 500);
    assert_int_equal(report->totals.count, 707);
    assert_int_equal(report->totals.max_wait_ns, 9000);
    assert_int_equal(report->totals.unattributed_count, 7);
    assert_int_equal(g_array_index(report->size_classes, struct size_range, 0).count, 207);
    report_free(report);
}

TEST(handoff_is_the_waiting_that_no_holder_caused)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 10, 10 * MS, 64);
    made_add(made, 0x200, 2, 50, (struct sample){.role = ROLE_HOLDER, .wait_ns = MS / 10});
    made_add(made, 0x300, 2, 2, (struct sample){.role = ROLE_HOLDER, .wait_ns = 30 * MS});
    made_add(made, 0, 0, 1, (struct sample){.role = ROLE_HOLDER, .wait_ns = 5 * MS});
    struct report *report = made_report(made);

    assert_int_equal(report->totals.count, 10);
    assert_int_equal(report->totals.handoff_ns, 30 * MS);
    assert_int_equal(((struct stack *)report->stacks[STACK_HOLDER]->pdata[0])->wait_ns, 60 * MS);
    report_free(report);
}

TEST(percentiles_come_from_the_histogram)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 980, 10000, 64);
    made_waits(made, 0x100, 19, 5 * MS, 64);
    made_waits(made, 0x100, 1, 900 * MS, 64);
    struct report *report = made_report(made);

    assert_in_range(report_percentile_ns(report, 0.5), 9690, 10310);
    assert_in_range(report_percentile_ns(report, 0.99), 4845000, 5155000);
    assert_in_range(report_percentile_ns(report, 1), 870 * MS, 900 * MS);
    report_free(report);
}

TEST(the_timeline_of_a_long_run_keeps_every_wait_in_its_place)
{
    const uint64_t day = 86400 * SECOND;
    struct made *made = made_new();
    made->table.process.sampled_ns = 30 * day;
    made_add(made, 0x100, 1, 3, (struct sample){.wait_ns = MS, .end_ns = 2 * MS});
    made_add(made, 0x100, 1, 4, (struct sample){.wait_ns = MS, .end_ns = SECOND});
    made_add(made, 0x100, 1, 5, (struct sample){.wait_ns = MS, .end_ns = 20 * day});
    struct report *report = made_report(made);

    const struct waits *intervals = (const void *)report->timeline->data;
    assert_in_range(report->timeline->len, 64, 128);
    assert_int_equal(report->timeline->len, 30 * day / report->interval_ns + 1);
    assert_int_equal(intervals[0].count, 7);
    assert_int_equal(intervals[20 * day / report->interval_ns].count, 5);
    assert_int_equal(intervals[20 * day / report->interval_ns].wait_ns, 5 * MS);
    report_free(report);
}

TEST(a_killed_host_lasts_until_its_last_wait_and_keeps_unfinished_ones)
{
    struct made *made = made_new();
    made->table.process.ending = ENDING_NONE;
    made_add(made, 0x100, 1, 1, (struct sample){.wait_ns = 1000, .end_ns = 2 * SECOND});
    struct capture_lock *lock = made_lock(made, "", 1000, 1);
    queue_add(&lock->unfinished, 1, SECOND);
    queue_add(&lock->unfinished, 1, 3 * SECOND / 2);
    struct report *report = made_report(made);

    assert_int_equal(report_duration_ns(report), 2 * SECOND);
    assert_int_equal(report->totals.unfinished_count, 2);
    assert_int_equal(report->totals.unfinished_ns, 3 * SECOND / 2);
    assert_float_equal(report_threads_lost(report), 0.75, 0.001);
    assert_float_equal(report_busy_cpus(report), 1, 0.001);
    assert_string_equal(g_array_index(report->locks, struct lock, 0).name, "0x7001");
    assert_contains(summary_of(report), "killed");
    report_free(report);
}

TEST(recorded_waits_prove_some_coverage)
{
    struct made *made = made_new();
    made->table.allocators[0].coverage = COVERAGE_NONE;
    made_waits(made, 0x100, 1, 1000, 64);
    struct report *report = made_report(made);
    assert_int_equal(report->allocator.coverage, COVERAGE_PARTIAL);
    report_free(report);
}

TEST(stacks_that_differ_only_beyond_the_depth_become_one)
{
    struct made *made = made_new();
    made->table.process.depth = 2;
    made_add(made, 0x100, 4, 1, (struct sample){.wait_ns = 1});
    made_add(made, 0x100, 5, 2, (struct sample){.wait_ns = 1});
    made_add(made, 0x100, 2, 1, (struct sample){.wait_ns = 1});
    struct report *report = made_report(made);

    assert_int_equal(stack_at(report, 0)->count, 3);
    assert_int_equal(stack_at(report, 0)->frames->len, 2);
    assert_true(stack_at(report, 0)->truncated);
    assert_false(stack_at(report, 1)->truncated);
    report_free(report);
}

TEST(absurd_figures_stop_at_the_largest_number)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 3, MS, 64);
    made_waits(made, 0x200, 3, MS, 64);
    made->table.process.sampled_ns = made->table.process.start_realtime_ns = UINT64_MAX;
    for (unsigned i = 0; i < made->collector.tallies_used; i++)
        memset((void *)made->table.tallies[i].sums, 0xff, sizeof made->table.tallies[i].sums);
    memset(&made->table.lanes[0], 0xff, offsetof(struct capture_lane, locks));
    struct report *report = made_report(made);

    assert_int_equal(report->totals.count, INT64_MAX);
    assert_contains(log_of(report), "9,223,372,036,854,775,807 waits");
    struct report *again = load_sound(json_of(report), strlen(json_of(report)));
    assert_string_equal(json_of(again), json_of(report));
    report_free(again);
    report_free(report);
}

TEST(damaged_files_are_refused_with_the_reason)
{
    struct made *made = made_new();
    made_waits(made, 0x1234567, 1, MS, 64);
    g_autoptr(GString) bytes = made_bytes(made);
    struct capture_header header;
    memcpy(&header, bytes->str, sizeof header);

    assert_refused("", 0, "is empty");
    assert_refused("\177ELF", 4, "is not a heapjam capture or JSON report");
    for (size_t size = strlen(CAPTURE_MAGIC); size < bytes->len; size += size / 4)
        assert_refused(bytes->str, size, "truncated");
    bytes->str[layout_section(&header, SECTION_STACKS).offset + 3 * sizeof(uint64_t)] ^= 1;
    assert_refused(bytes->str, bytes->len, "corrupt");
    bytes->str[offsetof(struct capture_header, version)]++;
    assert_refused(bytes->str, bytes->len, "newer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_and_lanes_add_up_to_one_stack),
        cmocka_unit_test(handoff_is_the_waiting_that_no_holder_caused),
        cmocka_unit_test(percentiles_come_from_the_histogram),
        cmocka_unit_test(the_timeline_of_a_long_run_keeps_every_wait_in_its_place),
        cmocka_unit_test(a_killed_host_lasts_until_its_last_wait_and_keeps_unfinished_ones),
        cmocka_unit_test(recorded_waits_prove_some_coverage),
        cmocka_unit_test(stacks_that_differ_only_beyond_the_depth_become_one),
        cmocka_unit_test(absurd_figures_stop_at_the_largest_number),
        cmocka_unit_test(damaged_files_are_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
