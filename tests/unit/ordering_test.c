/* One thread records, and another follows each reference as soon as it can see it, with nothing
 * else between them. TSan fails these if a release or an acquire is missing, on any CPU. */
#include <sched.h>

#include "collector/collector.h"
#include "collector/internal.h"
#include "tests/unit/table.h"

enum {
    LANE = 1,
    LOCK_ADDRESS = 0x1000,
    FRAME_OFFSET = 0x20,
};

#define PATH "/lib/libplugin.so"
#define THREAD_NAME ((const char[CAPTURE_NAME_BYTES]){"worker"})

#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sched_yield()
#define ACQUIRE(atomic) atomic_load_explicit(&(atomic), memory_order_acquire)

static uint32_t add_stack(void)
{
    uint64_t frame = frame_make(collector_module(collector, PATH, NULL, 0, 0), FRAME_OFFSET);
    return collector_stack(collector, &frame, 1, 0);
}

static void *record(void *unused)
{
    struct sample sample = {.stack = add_stack(), .role = ROLE_WAITER, .end_ns = 9, .wait_ns = 5};

    lock_count_wait(collector, LANE, lock_add(collector, LOCK_ADDRESS, 0), 5);
    sample.thread_name = (uint16_t)collector_thread_name(collector, THREAD_NAME);
    collector_add(collector, LANE, &sample);
    return unused;
}

static pthread_t writer;

static int start_writer(void **state)
{
    return table_create(state) || pthread_create(&writer, NULL, record, NULL);
}

static int join_writer(void **state)
{
    return pthread_join(writer, NULL) || table_destroy(state);
}

/* TSan checks strcmp(), but not cmocka's own code. */
static void assert_has_path(unsigned module)
{
    assert_int_equal(strcmp(&table->paths[table->modules[module].path], PATH), 0);
}

TEST(a_tallys_count_comes_after_its_stack_module_and_path)
{
    const struct capture_tally *tally = &table->tallies[OVERFLOW_TALLIES];

    AWAIT(ACQUIRE(tally->sums[SUM_EVENTS]));
    uint64_t frame = table->stack_words[tally->stack + STACK_HEADER_WORDS];
    assert_int_equal(frame_offset(frame), FRAME_OFFSET);
    assert_has_path(frame_module(frame));
}

TEST(a_module_comes_after_its_path)
{
    AWAIT(__atomic_load_n(&table->modules[1].path, __ATOMIC_ACQUIRE));
    assert_has_path(1);
}

TEST(a_lanes_lock_comes_after_the_locks_record)
{
    AWAIT(ACQUIRE(table->lanes[LANE].locks[2].lock));
    assert_int_equal(table->locks[1].address, LOCK_ADDRESS);
}

TEST(a_lanes_count_comes_after_the_threads_name)
{
    AWAIT(ACQUIRE(table->lanes[LANE].names[1].count));
    assert_int_equal(strcmp(table->names[1].text, THREAD_NAME), 0);
}

TEST(a_lock_that_is_found_is_complete)
{
    AWAIT(lock_find(collector, LOCK_ADDRESS));
    assert_int_equal(table->locks[1].address, LOCK_ADDRESS);
}

#define ORDERING_TEST(name) cmocka_unit_test_setup_teardown(name, start_writer, join_writer)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ORDERING_TEST(a_tallys_count_comes_after_its_stack_module_and_path),
        ORDERING_TEST(a_module_comes_after_its_path),
        ORDERING_TEST(a_lanes_lock_comes_after_the_locks_record),
        ORDERING_TEST(a_lanes_count_comes_after_the_threads_name),
        ORDERING_TEST(a_lock_that_is_found_is_complete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
