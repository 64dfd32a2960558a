/* The tables of allocators and formats, and the bash completion that has to repeat them. */
#include <string.h>

#include "report/allocators/allocators.h"
#include "report/formats/formats.h"
#include "tests/unit/unit.h"

/* `names` is a list as the help has it. */
static void assert_completed(const char *names)
{
    g_autofree char *script = NULL;
    assert_true(g_file_get_contents(TESTS_DIR "/../report/heapjam.bash", &script, NULL, NULL));

    g_autoptr(GString) words = g_string_new(names);
    g_string_replace(words, ", ", " ", 0);
    g_string_replace(words, " or ", " ", 0);
    if (!strstr(script, intern_printf("echo %s ;;", words->str)))
        fail_msg("report/heapjam.bash should offer: %s", words->str);
}

TEST(completion_offers_every_format_and_preloadable_allocator)
{
    assert_completed(format_names());
    assert_completed(preloadable_allocator_names());
}

TEST(each_allocator_has_its_own_name_and_a_package_if_it_has_a_soname)
{
    for (size_t i = 0; known_allocators[i]; i++) {
        const struct allocator_descriptor *allocator = known_allocators[i];
        assert_ptr_equal(allocator_descriptor_named(allocator->name), allocator);
        assert_int_equal(!allocator->sonames[0], !allocator->package);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completion_offers_every_format_and_preloadable_allocator),
        cmocka_unit_test(each_allocator_has_its_own_name_and_a_package_if_it_has_a_soname),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
