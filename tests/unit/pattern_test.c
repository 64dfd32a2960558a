#include "collector/common/variables.h"
#include "tests/unit/unit.h"

static const char *expanded(const char *pattern, unsigned attempt)
{
    static char path[64];
    struct text text = TEXT_IN(path);

    pattern_expand(&text, pattern, &(struct pattern_values){42, "server", .host = "box"}, attempt);
    return path;
}

TEST(each_form_is_replaced_and_others_are_refused)
{
    assert_string_equal(expanded("%h/%e.%p.100%%", 0), "box/server.42.100%");
    assert_true(pattern_is_valid("%h/%e.%p.100%%", PATTERN_LETTERS));
    assert_false(pattern_is_valid("%x", PATTERN_LETTERS));
    assert_false(pattern_is_valid("100%", PATTERN_LETTERS));
    assert_true(pattern_has("%%%p", 'p'));
    assert_false(pattern_has("%%p", 'p'));
}

TEST(a_taken_name_is_numbered_before_its_ending)
{
    assert_string_equal(expanded("report.json", 1), "report.42.json");
    assert_string_equal(expanded("report.json", 2), "report.42.1.json");
    assert_string_equal(expanded("waits.PB.gz", 1), "waits.42.PB.gz");
    assert_string_equal(expanded("a.b/log", 1), "a.b/log.42");
    assert_string_equal(expanded("log.%p", 1), "log.42.42");
    assert_string_equal(expanded("dir/.json", 1), "dir/.json.42");
}

TEST(formats_are_found_by_name_and_by_ending_in_any_case)
{
    assert_string_equal(format_name(format_index("JSON")), "json");
    assert_int_equal(format_index("jso"), -1);
    assert_string_equal(format_name(format_of_path("a.Pb.GZ", NULL)), "pprof");
    assert_int_equal(format_of_path("json", NULL), FORMAT_TEXT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_replaced_and_others_are_refused),
        cmocka_unit_test(a_taken_name_is_numbered_before_its_ending),
        cmocka_unit_test(formats_are_found_by_name_and_by_ending_in_any_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
