#include "report/display/display.h"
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

static void assert_short(const char *name, const char *expected)
{
    assert_string_equal(words_short_name(name, 200), expected);
}

TEST(a_short_name_has_no_return_type_template_arguments_or_parameters)
{
    assert_short("std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int&&)",
                 "std::vector::push_back");
    assert_short("unsigned long const* shop::find<int, (bool)1>(int) const &", "shop::find");
    assert_short("decltype (({parm#1}->size)()) size_of<box<((2)>(1))> >(box&)", "size_of");
    assert_short("void (*handler<int>(int))(char)", "handler");
    assert_short("(anonymous namespace)::name[abi:cxx11](int) [clone .cold]", "name");
    assert_short("(anonymous namespace)::box f<int>()", "f");
    assert_short("std::__cxx11::basic_string<char>::append(char const*)",
                 "std::basic_string::append");
    assert_short("non-virtual thunk to shop::Cart::~Cart()", "shop::Cart::~Cart");
}

TEST(operators_and_lambdas_keep_their_names)
{
    assert_short("(anonymous namespace)::f::operator()(long, long)", "f::operator()");
    assert_short("box<int>::operator<(box const&)", "box::operator<");
    assert_short("box& operator<< <char>(box&, char)", "operator<<");
    assert_short("box::operator->() const", "box::operator->");
    assert_short("box::operator[](int)", "box::operator[]");
    assert_short("operator new[](unsigned long)", "operator new[]");
    assert_short("box::operator unsigned long() const", "box::operator unsigned long");
    assert_short("void call<&box::operator> >(int)", "call");
    assert_short("cooperator<int>::operators(int)", "cooperator::operators");
    assert_short(
        "auto shop::run(int) const::{lambda(auto:1, box<int>)#2}::operator()<int>(int) const",
        "shop::run::{lambda#2}::operator()");
    assert_short("main::$_0::operator()() const", "main::$_0::operator()");
}

TEST(rust_names_lose_their_traits_and_hashes)
{
    assert_short("<shop::Cart<T> as core::ops::drop::Drop>::drop::h0123456789abcdef",
                 "shop::Cart::drop");
    assert_short("<&mut shop::Cart as core::fmt::Debug>::fmt", "shop::Cart::fmt");
    assert_short("<T as alloc::string::ToString>::to_string", "alloc::string::ToString::to_string");
    assert_short("<<a::B as a::C>::D as a::E>::f", "a::B::D::f");
    assert_short("<alloc::vec::Vec<fn() -> u8>>::push", "alloc::vec::Vec::push");
    assert_short("alloc::slice::<impl [T]>::to_vec", "alloc::slice::to_vec");
    assert_short("shop[1a2b]::fill::<(u8, u8)>::{closure#0}", "shop::fill::{closure#0}");
    assert_short("shop::main::{{closure}}", "shop::main::{{closure}}");
}

TEST(other_names_stay_as_they_are)
{
    static const char *const names[] = {
        "main",
        "libfoo.so+0x1a2b",
        "main.(*Cart).Add",
        "Shop.<init>",
        "<module>",
        "[no stack]",
        "get total",
        "f<int",
        "f(int",
        "",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_short(names[i], names[i]);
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
        cmocka_unit_test(a_short_name_has_no_return_type_template_arguments_or_parameters),
        cmocka_unit_test(operators_and_lambdas_keep_their_names),
        cmocka_unit_test(rust_names_lose_their_traits_and_hashes),
        cmocka_unit_test(other_names_stay_as_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
