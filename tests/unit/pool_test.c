/* A table whose pages fault until they are reserved, as those of a file on a full disk do. */
#include "collector/collector.h"
#include "tests/unit/table.h"

enum {
    PAGE = 4096,
    WAITS = 20000,
};

static _Atomic int64_t bytes_left;

static bool reserve(void *start, size_t bytes)
{
    size_t padding = (uintptr_t)start % PAGE;
    return atomic_fetch_sub(&bytes_left, (int64_t)bytes) >= (int64_t)bytes &&
           mprotect((char *)start - padding, padding + bytes, PROT_READ | PROT_WRITE) == 0;
}

static bool start_with(int64_t bytes)
{
    memset(collector, 0, sizeof *collector);
    assert_int_equal(mprotect(table, sizeof *table, PROT_NONE), 0);
    bytes_left = bytes;
    if (!collector_init(collector, table, reserve))
        return false;
    table->process.pid = 1;
    table->process.depth = TEST_DEPTH;
    return true;
}

static void *use_every_section(void *number)
{
    unsigned thread = *(unsigned *)number;
    char name[CAPTURE_NAME_BYTES] = {(char)('a' + thread)};

    collector_thread_name(collector, name);
    for (unsigned i = 0; i < WAITS; i++) {
        unsigned lane = collector_enter(collector, 1 + (i + thread) % (COLLECTOR_LANES - 1));
        add_wait(lane, 1 + i, 3, 100);
        collector_leave(collector, lane);
        lock_add(collector, 64 + 64 * i, 0);
        if (thread == 0 && i < COLLECTOR_MODULES)
            collector_module(collector, "/lib/a-library.so", (uint8_t *)&i, sizeof i, 0);
    }
    return NULL;
}

static uint64_t waits_in_compact_copy(uint64_t id)
{
    struct capture_header *compact = table_compact();
    struct capture capture = {0};

    assert_null(open_bytes(&capture, compact, compact->file_bytes));
    free(compact);
    return sum_of(&capture, id, SUM_EVENTS);
}

TEST(an_unused_table_reserves_under_256_kib)
{
    assert_false(start_with(PAGE));
    assert_true(start_with(256 << 10));
    assert_int_equal(waits_in_compact_copy(ANY_STACK), 0);
}

TEST(with_room_every_stack_is_kept)
{
    assert_true(start_with(INT64_MAX));
    run_on_threads(use_every_section);
    assert_int_equal(waits_in_compact_copy(ANY_STACK), TEST_THREADS * WAITS);
    assert_int_equal(waits_in_compact_copy(0), 0);
}

TEST(without_room_stacks_are_lost_and_totals_are_not)
{
    assert_true(start_with(400 << 10));
    run_on_threads(use_every_section);
    assert_int_equal(waits_in_compact_copy(ANY_STACK), TEST_THREADS * WAITS);
    assert_in_range(waits_in_compact_copy(0), 1, TEST_THREADS * WAITS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(an_unused_table_reserves_under_256_kib),
        TABLE_TEST(with_room_every_stack_is_kept),
        TABLE_TEST(without_room_stacks_are_lost_and_totals_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
