/* Reading JSON reports, and merging. */
#include "report/analysis/analysis.h"
#include "report/model/model.h"
#include "tests/unit/made_capture.h"

/* The least that a report can be, with one stack of one frame. */
static const char *minimal(uint64_t start_ns, const char *allocator, const char *frame)
{
    g_autofree char *text = g_strdup_printf(
        "{'format': 'heapjam-report', 'version': 1,\n"
        " 'processes': [{'pid': 7, 'command': ['a'], 'duration_ns': 1000000000,"
        "                'start_realtime_ns': %" G_GUINT64_FORMAT "}],\n"
        " 'allocator': %s, 'totals': {'count': 5, 'wait_ns': 500000000},\n"
        " 'locks': [{'name': 'main arena', 'count': 5, 'threads': 2}],\n"
        " 'timeline': {'interval_ns': 500000000, 'intervals': [{'count': 2}, {'count': 3}]},\n"
        " 'stacks': [{'count': 5, 'wait_ns': 500000000, 'operation': 'free', 'frames': [%s]}]}",
        start_ns, allocator ? allocator : "{'name': 'glibc', 'coverage': 'full'}", frame);
    return intern_string(g_strdelimit(text, "'", '"'));
}

static struct report *merged(const char *first, const char *second)
{
    struct report *sum = report_new();
    const char *texts[] = {first, second};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct report *part = load_sound(texts[i], strlen(texts[i]));
        report_merge(sum, part);
        report_free(part);
    }
    report_rank(sum, SORT_COUNT);
    return sum;
}

static const char *rewritten(const char *text)
{
    struct report *report = load_sound(text, strlen(text));
    const char *json = json_of(report);
    report_free(report);
    return json;
}

static const char *replaced(const char *text, const char *old, const char *new)
{
    g_autoptr(GString) copy = g_string_new(text);
    assert_true(g_string_replace(copy, old, new, 0));
    return intern_string(copy->str);
}

static const char *full_report(void)
{
    struct made *made = made_new();
    made->table.allocators[0].arena_limit = 1;
    strcpy(made->table.process.remarks, "one\ntwo");
    made_waits(made, 0x100, 100, 5 * MS, 4000);
    made_waits(made, 0x200, 3, 20, UINT64_MAX);
    made_add(made, 0x300, 2, 3, (struct sample){.operation = OP_FREE, .foreign_ns = 9});
    made_add(made, 0x400, 2, 3, (struct sample){.role = ROLE_HOLDER, .wait_ns = MS, .wake_ns = 8});
    made_lock(made, "main arena", 500 * MS, 3);
    struct report *report = made_report(made);
    assert_int_equal(report->findings->len, 2);
    const char *json = json_of(report);
    report_free(report);
    return json;
}

TEST(a_report_read_and_written_again_is_the_same)
{
    assert_string_equal(rewritten(full_report()), full_report());
}

TEST(line_ends_a_byte_order_mark_and_key_order_make_no_difference)
{
    const char *json = full_report();
    json_auto_t *tree = json_loads(json, 0, NULL);
    g_autofree char *sorted = json_dumps(tree, JSON_SORT_KEYS | JSON_COMPACT);

    assert_string_equal(rewritten(sorted), json);
    assert_string_equal(rewritten(replaced(json, "\n", "\r\n")), json);
    assert_string_equal(rewritten(intern_printf("\xef\xbb\xbf %s", json)), json);
    assert_string_equal(rewritten(replaced(json, "1000000000000", "1e12")), json);
    assert_string_equal(rewritten(replaced(json, "\"sort\"", "\"later\": [\"]\\\"\"], \"sort\"")),
                        json);
}

static void assert_change_refused(const char *old, const char *new, const char *reason)
{
    const char *text = replaced(minimal(0, NULL, "{}"), old, new);
    assert_refused(text, strlen(text), reason);
}

TEST(wrong_content_is_refused_with_its_line)
{
    assert_change_refused("heapjam-report", "other", "is JSON but not a heapjam report");
    assert_change_refused("\"version\": 1", "\"version\": 2", "newer heapjam");
    assert_change_refused("\"count\": 2", "\"count\": -2", "line 5, \"count\" must be a whole");
    assert_change_refused("\"pid\": 7", "\"pid\": \"7\"", "line 2, \"pid\" must be a whole");
    assert_change_refused("\"totals\"", "\"sums\"", "\"totals\" is missing");
    assert_change_refused("\"full\"", "\"most\"", "\"coverage\" must be");
    assert_change_refused("[{}]", "7", "\"frames\" must be a list");
    assert_change_refused("\"locks\"", "\"stacks\"", "\"stacks\" stands twice");
    assert_change_refused("[{}]", "[{},]", "line 6, something is missing before ']'");
    assert_change_refused("]}]}", "]}]}{}", "more text follows");
}

TEST(a_report_cut_anywhere_is_called_truncated)
{
    const char *text = minimal(0, NULL, "{'function': 'a\\\\'}");
    for (size_t size = 1; size < strlen(text); size++)
        assert_refused(text, size, "truncated");
}

TEST(the_limits_are_named)
{
    g_autofree char *deep = g_strnfill(100000, '[');
    g_autofree char *large = g_strnfill(17 << 20, 'x');
    assert_change_refused("[{}]", deep, "limit of 32 levels");
    assert_change_refused("main arena", large, "limit of 16 MiB");

    g_autoptr(GError) error = NULL;
    int sparse = memfd_create("input", 0);
    assert_int_equal(ftruncate(sparse, (1 << 30) + 1), 0);
    assert_null(report_load_fd(sparse, "input", NULL, &error));
    assert_contains(error->message, "is 1 GiB");
    close(sparse);
}

static guint stacks_after_merging(const char *first_frame, const char *second_frame)
{
    struct report *report = merged(minimal(0, NULL, first_frame), minimal(0, NULL, second_frame));
    guint stacks = report->stacks[STACK_WAITER]->len;

    assert_int_equal(((struct stack *)report->stacks[STACK_WAITER]->pdata[0])->count, 10 / stacks);
    assert_string_equal(rewritten(json_of(report)), json_of(report));
    report_free(report);
    return stacks;
}

TEST(stacks_merge_by_name_and_not_by_address)
{
    const char *named = "{'function': 'f', 'file': '/a/f.c', 'line': 3, 'module': '/a/p'}";
    const char *shared = replaced(named, "/a/p", "/a/libp.so.1");
    const char *bare = "{'module': '/a/p', 'build_id': 'aa', 'offset': 16}";

    assert_int_equal(stacks_after_merging(named, replaced(named, "/a/", "/b/")), 1);
    assert_int_equal(stacks_after_merging(named, replaced(named, "}", ", 'offset': 9}")), 1);
    assert_int_equal(stacks_after_merging(named, replaced(named, "'f'", "'g'")), 2);
    assert_int_equal(stacks_after_merging(named, replaced(named, "3", "4")), 2);
    assert_int_equal(stacks_after_merging(shared, replaced(shared, "so.1", "so.2")), 1);
    assert_int_equal(stacks_after_merging(shared, replaced(shared, "libp", "libq")), 2);
    assert_int_equal(stacks_after_merging(bare, replaced(bare, "/a/", "/b/")), 1);
    assert_int_equal(stacks_after_merging(bare, replaced(bare, "aa", "bb")), 2);
}

TEST(runs_that_overlap_share_their_wall_time)
{
    struct report *together = merged(minimal(SECOND, NULL, ""), minimal(SECOND, NULL, ""));
    struct report *apart = merged(minimal(5 * SECOND, NULL, ""), minimal(SECOND, NULL, ""));

    assert_float_equal(report_threads_lost(together), 1, 0.001);
    assert_float_equal(report_threads_lost(apart), 0.5, 0.001);
    assert_int_equal(g_array_index(together->timeline, struct waits, 1).count, 6);
    assert_int_equal(g_array_index(apart->timeline, struct waits, 1).count, 3);
    assert_int_equal(g_array_index(apart->timeline, struct waits, 9).count, 3);
    assert_int_equal(apart->locks->len, 1);
    assert_int_equal(g_array_index(apart->locks, struct lock, 0).threads, 4);
    report_free(together);
    report_free(apart);
}

TEST(one_unseen_process_makes_the_whole_partial)
{
    struct report *report =
        merged(minimal(0, NULL, ""),
               minimal(0, "{'name': 'mimalloc', 'coverage': 'none', 'note': 'Unseen.'}", ""));
    assert_int_equal(report->allocator.coverage, COVERAGE_PARTIAL);
    assert_string_equal(report->allocator.name, "glibc+mimalloc");
    assert_contains(summary_of(report), "Unseen.");
    report_free(report);
}

static const char *merged_name(const char *first, const char *second)
{
    const char *form = "{'name': '%s', 'coverage': 'full'}";
    struct report *report = merged(minimal(0, replaced(form, "%s", first), ""),
                                   minimal(0, replaced(form, "%s", second), ""));
    const char *name = report->allocator.name;
    report_free(report);
    return name;
}

TEST(a_merge_names_each_allocator_once)
{
    assert_string_equal(merged_name("glibc+jemalloc", "jemalloc+glibc"), "glibc+jemalloc");
    assert_string_equal(merged_name("tcmalloc-new", "tcmalloc"), "tcmalloc-new+tcmalloc");
}

TEST(an_ending_from_a_newer_version_is_kept)
{
    const char *text =
        replaced(minimal(0, NULL, ""), "\"pid\"", "\"ending\": \"detached\", \"pid\"");
    struct report *report = load_sound(text, strlen(text));
    assert_contains(json_of(report), "\"ending\":\"detached\"");
    assert_lacks(summary_of(report), "ended abruptly");
    report_free(report);
}

TEST(findings_of_a_severe_process_survive_a_merge_with_an_idle_one)
{
    const char *idle = replaced(minimal(0, NULL, ""), "1000000000,", "1000000000000,");
    struct report *twice = merged(full_report(), full_report());
    struct report *diluted = merged(full_report(), idle);

    assert_int_equal(twice->findings->len, 2);
    assert_contains(log_of(twice), "few-arenas: 4 threads share 1 arena");
    assert_int_equal(diluted->findings->len, 2);
    report_free(twice);
    report_free(diluted);
}

/* It has every member that is about system calls, several allocators and variables. */
static const char *kernel_report(void)
{
    struct made *made = made_new();
    strcpy(made->table.process.environment, "MALLOC_CONF=a:1,b:2\nEMPTY=\n");
    made_second_allocator(made);
    made_trimming(made, 0x200, MS / 5);
    made_add(made, 0, 0, 2, (struct sample){.role = ROLE_KERNEL + KERNEL_BRK, .wait_ns = 50});
    made_add(made, 0x400, 2, 1, (struct sample){.role = ROLE_HOLDER, .wait_ns = 9, .kernel_ns = 7});
    made_lock(made, "main arena", 0, 1)->ready_ns = 5;
    struct report *report = made_report(made);
    struct finding finding = {.id = "eager-purge",
                              .text = "text",
                              .environment = "A=b=c\n",
                              .memory = "More.",
                              .allocator = "glibc",
                              .program = "server",
                              .gain_ns = 11};
    g_array_set_size(report->findings, 0);
    g_array_append_val(report->findings, finding);
    const char *json = json_of(report);
    report_free(report);
    return json;
}

TEST(system_calls_allocators_and_variables_are_read_back)
{
    static const char *const members[] = {
        "\"allocator_environment\":{\"MALLOC_CONF\":\"a:1,b:2\",\"EMPTY\":\"\"}",
        "\"label\":\"jemalloc in libarrow.so\"",
        "\"allocator\":\"jemalloc in libarrow.so\"",
        "\"settings\":\"narenas:1\"",
        "\"environment\":{\"A\":\"b=c\"}",
        "\"memory\":\"More.\"",
        "\"gain_ns\":11",
        "\"lock_severity\":\"severe\"",
        "\"minor_faults\":256000",
        "\"unattributed_ns\":100",
        "\"call\":\"madvise\",\"released_bytes\":1048576000",
        "\"kernel_ns\":7",
        "\"ready_ns\":5",
    };
    const char *json = kernel_report();

    assert_string_equal(rewritten(json), json);
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        assert_contains(json, members[i]);
}

TEST(wrong_system_calls_allocators_and_variables_are_refused)
{
    static const char *const cases[][2] = {
        {"'kernel': 7", "an object"},
        {"'kernel': {'time_ns': -1}", "\"time_ns\" must be a whole"},
        {"'kernel': {'measured': 'yes'}", "\"measured\" must be"},
        {"'kernel': {'calls': 7}", "\"calls\" must be a list"},
        {"'kernel': {'calls': [{'count': 1}]}", "\"call\" is missing"},
        {"'kernel_stacks': [{'count': 1, 'wait_ns': 1}]", "\"call\" is missing"},
        {"'kernel_stacks': [{'count': 1, 'wait_ns': 1, 'call': ''}]", "\"call\""},
        {"'allocators': [{'coverage': 'full'}]", "\"name\" is missing"},
        {"'allocators': [{'name': 'a', 'coverage': 1}]", "\"coverage\" must be"},
        {"'findings': [{'id': 'a', 'text': 'b', 'environment': ['A=b']}]", "object of variables"},
        {"'findings': [{'id': 'a', 'text': 'b', 'environment': {'A': 1}}]", "object of variables"},
        {"'findings': [{'id': 'a', 'text': 'b', 'environment': {'A=': ''}}]",
         "object of variables"},
        {"'findings': [{'id': 'a', 'text': 'b', 'environment': {'A': '\\n'}}]", "one line"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *member = g_strdup_printf("%s, 'locks'", cases[i][0]);
        assert_change_refused("\"locks\"", g_strdelimit(member, "'", '"'), cases[i][1]);
    }
}

TEST(a_merge_adds_up_system_calls_and_allocators)
{
    struct report *report = merged(kernel_report(), kernel_report());
    const struct stack *stack = report->stacks[STACK_KERNEL]->pdata[0];

    assert_true(report->kernel.measured);
    assert_int_equal(report->kernel.count, 2004);
    assert_int_equal(report->kernel.calls->len, 2);
    assert_int_equal(g_array_index(report->kernel.calls, struct kernel_calls, 0).count, 2000);
    assert_int_equal(report->stacks[STACK_KERNEL]->len, 1);
    assert_int_equal(stack->returned_bytes, UINT64_C(2000) << 20);
    assert_int_equal(report->allocators->len, 2);
    assert_int_equal(g_array_index(report->allocators, struct allocator, 1).wait_ns, SECOND);
    assert_string_equal(rewritten(json_of(report)), json_of(report));
    report_free(report);
}

TEST(an_older_report_in_a_merge_leaves_the_system_calls_partly_measured)
{
    struct report *report = merged(kernel_report(), minimal(0, NULL, ""));
    assert_contains(json_of(report), "\"measured\":false");
    assert_contains(log_of(report), "Only some of the allocators' system calls were measured.");
    report_free(report);
}

TEST(a_stack_that_ran_under_two_allocators_names_both)
{
    struct report *report = merged(minimal(0, NULL, "{}"),
                                   minimal(0, "{'name': 'jemalloc', 'coverage': 'full'}", "{}"));
    assert_contains(log_of(report), "free   [glibc+jemalloc]\n");
    report_free(report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_read_and_written_again_is_the_same),
        cmocka_unit_test(line_ends_a_byte_order_mark_and_key_order_make_no_difference),
        cmocka_unit_test(wrong_content_is_refused_with_its_line),
        cmocka_unit_test(a_report_cut_anywhere_is_called_truncated),
        cmocka_unit_test(the_limits_are_named),
        cmocka_unit_test(stacks_merge_by_name_and_not_by_address),
        cmocka_unit_test(runs_that_overlap_share_their_wall_time),
        cmocka_unit_test(one_unseen_process_makes_the_whole_partial),
        cmocka_unit_test(a_merge_names_each_allocator_once),
        cmocka_unit_test(an_ending_from_a_newer_version_is_kept),
        cmocka_unit_test(findings_of_a_severe_process_survive_a_merge_with_an_idle_one),
        cmocka_unit_test(system_calls_allocators_and_variables_are_read_back),
        cmocka_unit_test(wrong_system_calls_allocators_and_variables_are_refused),
        cmocka_unit_test(a_merge_adds_up_system_calls_and_allocators),
        cmocka_unit_test(an_older_report_in_a_merge_leaves_the_system_calls_partly_measured),
        cmocka_unit_test(a_stack_that_ran_under_two_allocators_names_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
