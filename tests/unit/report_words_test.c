#include "report/display/figures.h"
#include "report/display/names.h"
#include "tests/unit/unit.h"

TEST(counts_have_commas_and_plurals)
{
    assert_string_equal(words_count(999).text, "999");
    assert_string_equal(words_count(293207).text, "293,207");
    assert_string_equal(words_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(words_count_of(1, "wait").text, "1 wait");
    assert_string_equal(words_count_of(1000, "wait").text, "1,000 waits");
}

TEST(durations_round_into_the_next_unit)
{
    assert_string_equal(words_duration(0).text, "0 ns");
    assert_string_equal(words_duration(1500).text, "1.5 us");
    assert_string_equal(words_duration(999999).text, "1.0 ms");
    assert_string_equal(words_duration(41000000).text, "41 ms");
    assert_string_equal(words_duration(12400000000).text, "12.4 s");
    assert_string_equal(words_duration(1800000000000).text, "30.0 min");
    assert_string_equal(words_duration(INT64_MAX).text, "2562048 h");
}

static struct words class_words(uint64_t min, uint64_t max)
{
    return words_size_range(&(struct size_range){.known = true, .min = min, .max = max});
}

TEST(small_sizes_are_exact_and_large_ones_round)
{
    assert_string_equal(class_words(0, 24).text, "0-24 B");
    assert_string_equal(class_words(521, 1032).text, "521-1032 B");
    assert_string_equal(class_words(1033, 2056).text, "1-2 KiB");
    assert_string_equal(class_words(524289, 1 << 20).text, "512 KiB-1 MiB");
    assert_string_equal(class_words((1 << 29) + 1, SIZE_UNBOUNDED).text, "over 512 MiB");
    assert_string_equal(words_size_range(&(struct size_range){0}).text, "unknown size");
}

TEST(a_share_never_rounds_to_nothing_or_to_all)
{
    assert_string_equal(words_percent(1, 1000).text, "<1%");
    assert_string_equal(words_percent(999, 1000).text, ">99%");
    assert_string_equal(words_percent(5, 5).text, "100%");
    assert_string_equal(words_percent(5, 0).text, "0%");
    assert_string_equal(words_threads(1e-7).text, "<0.001");
    assert_string_equal(words_threads(0.3306).text, "0.33");
}

TEST(controls_are_spelled_out)
{
    assert_string_equal(words_escaped("a\033[2J\n\177b"), "a\\x1b[2J\\x0a\\x7fb");
    assert_string_equal(words_escaped("\xc2\x9b"), "\\u009b");
    assert_string_equal(words_escaped((char[]){'\xe2', '\x80', '\xae', 0}), "\\u202e");
    assert_string_equal(words_escaped("größe \xff"), "größe \xef\xbf\xbd");
    assert_string_equal(words_escaped(NULL), "");
}

TEST(a_cut_name_keeps_both_ends_and_fits)
{
    assert_string_equal(words_shortened("abcdefghijklmnop", 9), "abc...nop");
    for (unsigned columns = 0; columns < 16; columns++)
        assert_in_range(words_columns(words_shortened("日本語の名前です", columns)),
                        columns ? columns - 1 : 0, columns);
}

TEST(long_names_lose_parameters_and_then_template_arguments)
{
    const char *name = "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int&&)";

    assert_string_equal(words_short_name(name, 100), name);
    assert_string_equal(words_short_name(name, 71),
                        "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(...)");
    assert_string_equal(words_short_name(name, 66),
                        "std::vector<std::pair<...>, std::allocator<...> >::push_back(...)");
    assert_string_equal(words_short_name(name, 40), "std::vector<...>::push_back(...)");
}

TEST(operators_are_not_taken_for_brackets)
{
    assert_string_equal(words_short_name("(anonymous namespace)::f::operator()(long, long)", 45),
                        "(anonymous namespace)::f::operator()(...)");
    assert_string_equal(words_short_name("box<long_argument>::operator<(box const&)", 25),
                        "box<...>::operator<(...)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_have_commas_and_plurals),
        cmocka_unit_test(durations_round_into_the_next_unit),
        cmocka_unit_test(small_sizes_are_exact_and_large_ones_round),
        cmocka_unit_test(a_share_never_rounds_to_nothing_or_to_all),
        cmocka_unit_test(controls_are_spelled_out),
        cmocka_unit_test(a_cut_name_keeps_both_ends_and_fits),
        cmocka_unit_test(long_names_lose_parameters_and_then_template_arguments),
        cmocka_unit_test(operators_are_not_taken_for_brackets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
