#include <glib.h>
#include <math.h>

#include "report/tune/tune.h"
#include "tests/unit/unit.h"

#define SERIES(...)                                                                                \
    (&(struct series){sizeof((double[]){__VA_ARGS__}) / sizeof(double), {__VA_ARGS__}})

static void assert_close(double value, double expected)
{
    if (fabs(value - expected) > 1e-9 * expected)
        fail_msg("%g is not %g", value, expected);
}

TEST(summary_takes_the_middle_of_unsorted_values)
{
    struct summary odd = series_summary(SERIES(9, 1, 400, 3, 2));
    assert_close(odd.min, 1);
    assert_close(odd.median, 3);
    assert_close(odd.max, 400);
    assert_close(series_summary(SERIES(8, 2, 4, 100)).median, 6);
    assert_close(series_summary(&(struct series){0}).median, 0);
}

/* Of the 20 orders of three and three, 1, 1, 2 and 3 have 0, 1, 2 and 3 pairs the wrong way. */
TEST(luck_is_the_exact_share_of_orders)
{
    assert_close(series_p_value(SERIES(1, 2, 3), SERIES(4, 5, 6)), 1.0 / 20);
    assert_close(series_p_value(SERIES(1, 2, 4), SERIES(3, 5, 6)), 2.0 / 20);
    assert_close(series_p_value(SERIES(1, 3, 4), SERIES(2, 5, 6)), 4.0 / 20);
    assert_close(series_p_value(SERIES(2, 3, 4), SERIES(1, 5, 6)), 7.0 / 20);
    assert_close(series_p_value(SERIES(4, 5, 6), SERIES(1, 2, 3)), 1);
    assert_close(series_p_value(SERIES(1, 2), SERIES(3, 4, 5, 6)), 1.0 / 15);
}

TEST(tiny_gain_is_no_gain_however_steady)
{
    struct series times = {0}, baseline = {0};
    for (int i = 0; i < RUNS_MAX; i++) {
        series_add(&times, 99);
        series_add(&baseline, 100);
    }
    assert_close(series_p_value(&times, &baseline), 1);
}

TEST(one_wild_run_does_not_hide_a_clear_gain)
{
    assert_true(series_p_value(SERIES(5, 5, 6, 5, 900, 6, 5, 5),
                               SERIES(10, 11, 10, 12, 10, 11, 10, 10)) <= SIGNIFICANCE);
}

/* Skewed, as on a busy machine: a third of the runs are held up, some by a lot. */
static double noisy_time(GRand *random, double typical)
{
    double delay = g_rand_int_range(random, 0, 3) ? 0 : -0.3 * log(1 - g_rand_double(random));
    return typical * (g_rand_double_range(random, 0.9, 1.1) + delay);
}

static unsigned gains_in_2000_tries(double true_time)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned gains = 0;
    for (int try = 0; try < 2000; try++) {
        struct series times = {0}, baseline = {0};
        for (int run = 0; run < 8; run++) {
            series_add(&times, noisy_time(random, true_time));
            series_add(&baseline, noisy_time(random, 1));
        }
        gains += series_p_value(&times, &baseline) <= SIGNIFICANCE;
    }
    return gains;
}

TEST(noise_alone_passes_less_than_once_in_a_hundred)
{
    assert_in_range(gains_in_2000_tries(1), 0, 20);
}

TEST(halved_time_shows_through_the_same_noise)
{
    assert_in_range(gains_in_2000_tries(0.5), 1900, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(summary_takes_the_middle_of_unsorted_values),
        cmocka_unit_test(luck_is_the_exact_share_of_orders),
        cmocka_unit_test(tiny_gain_is_no_gain_however_steady),
        cmocka_unit_test(one_wild_run_does_not_hide_a_clear_gain),
        cmocka_unit_test(noise_alone_passes_less_than_once_in_a_hundred),
        cmocka_unit_test(halved_time_shows_through_the_same_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
