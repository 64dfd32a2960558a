/* How a thread's rate of waits decides which of them tell their holder.
 *
 * Sources: base/seccomp.c state/thread.c */
#include "preload/base/settings.h"
#include "preload/state/state.h"
#include "tests/unit/unit.h"

struct settings settings;

static uint64_t period_ns;

void ticks_renew(struct tick_scale *scale)
{
    scale->ticks += period_ns;
    scale->ns += period_ns;
}

static uint32_t weight_after(struct thread *thread, uint32_t waits, uint64_t ns)
{
    period_ns = ns;
    thread->recent_waits += waits;
    thread_renew_now(thread);
    return thread->weight;
}

TEST(the_weight_doubles_with_the_rate_up_to_a_limit)
{
    struct thread thread = {0};
    const uint32_t rate = EXACT_WAITS_PER_SECOND;

    assert_int_equal(weight_after(&thread, rate, SECOND), 1);
    assert_int_equal(weight_after(&thread, rate + 2, SECOND), 8);
    assert_int_equal(weight_after(&thread, 3 * rate, SECOND), 16);
    assert_int_equal(weight_after(&thread, rate / 50, MILLISECOND), 128);
    assert_int_equal(weight_after(&thread, 100 * rate, MILLISECOND), 256);
}

TEST(the_weight_outlasts_a_short_lull_and_no_more)
{
    struct thread thread = {0};

    assert_true(weight_after(&thread, EXACT_WAITS_PER_SECOND, MILLISECOND) > 1);
    assert_true(weight_after(&thread, 1, MILLISECOND) > 1);
    assert_int_equal(weight_after(&thread, 1, 100 * MILLISECOND), 1);
}

TEST(the_exact_setting_keeps_the_weight_at_one)
{
    struct thread thread = {0};

    settings.exact = true;
    uint32_t weight = weight_after(&thread, EXACT_WAITS_PER_SECOND, MILLISECOND);
    settings.exact = false;
    assert_int_equal(weight, 1);
}

TEST(drawn_weights_add_up_to_the_waits_at_each_place_in_a_cycle)
{
    enum {
        PLACES = 4,
        CYCLES = 1 << 20
    };

    for (uint32_t weight = 1; weight <= 256; weight *= 4) {
        struct thread thread = {.weight = weight};
        uint64_t sums[PLACES] = {0};
        for (unsigned i = 0; i < PLACES * CYCLES; i++)
            sums[i % PLACES] += thread_draw_weight(&thread);
        for (unsigned i = 0; i < PLACES; i++)
            assert_in_range(sums[i], CYCLES - CYCLES / 16, CYCLES + CYCLES / 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_weight_doubles_with_the_rate_up_to_a_limit),
        cmocka_unit_test(the_weight_outlasts_a_short_lull_and_no_more),
        cmocka_unit_test(the_exact_setting_keeps_the_weight_at_one),
        cmocka_unit_test(drawn_weights_add_up_to_the_waits_at_each_place_in_a_cycle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
