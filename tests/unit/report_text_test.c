#include "report/analysis/analysis.h"
#include "tests/unit/made_capture.h"

static unsigned lines_in(const char *text)
{
    unsigned lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

static const char *summary_of_made(struct made *made)
{
    struct report *report = made_report(made);
    const char *summary = summary_of(report);
    report_free(report);
    return summary;
}

/* Twelve deep stacks. The rarest has the most time. */
static struct made *busy(void)
{
    struct made *made = made_new();
    for (unsigned i = 1; i <= 12; i++)
        made_add(made, i << 12, 60, 20 - i, (struct sample){.wait_ns = i == 12 ? 50 * MS : 1000});
    made_add(made, 0x100, 60, 1, (struct sample){.role = ROLE_HOLDER, .wait_ns = 100 * MS});
    return made;
}

TEST(a_negligible_summary_is_two_or_three_lines_with_no_stack)
{
    assert_string_equal(summary_of_made(made_new()),
                        "heapjam: server (pid 4242), glibc 2.36, 4 threads, 1.0 s. No waits for "
                        "allocator locks.\nNegligible: the allocator is not worth your attention. "
                        "It used about 0% of the CPU time.\n");

    struct made *made = made_new();
    made_waits(made, 0x100, 50, 1000, 64);
    struct report *report = made_report(made);
    report_add_hint(report, intern_string("Build it with -g."));
    strings_add(report->remarks, "A child was not traced.");
    assert_int_equal(lines_in(summary_of(report)), 3);
    assert_contains(summary_of(report), "A child was not traced.");
    assert_lacks(summary_of(report), "with -g");
    assert_contains(log_of(report), "with -g");
    report_free(report);
}

TEST(fifty_waits_make_a_short_log)
{
    for (uint64_t each_ns = 1000; each_ns <= MS; each_ns *= 1000) {
        struct made *made = made_new();
        for (unsigned i = 0; i < 100; i++)
            made_add(
                made, 0x1000 + 0x100 * i, 60, 1,
                (struct sample){.role = i % 2 ? ROLE_HOLDER : ROLE_WAITER, .wait_ns = each_ns});
        struct report *report = made_report(made);
        assert_in_range(lines_in(log_of(report)), 60, each_ns == MS ? 280 : 150);
        report_free(report);
    }
}

TEST(what_was_not_seen_never_reads_as_no_contention)
{
    for (unsigned coverage = COVERAGE_NONE; coverage < COVERAGE_FULL; coverage++) {
        struct made *made = made_new();
        made->table.allocators[0].coverage = (uint16_t)coverage;
        strcpy(made->table.allocators[0].note, "Put heapjam first.");
        struct report *report = made_report(made);
        assert_int_equal(lines_in(summary_of(report)), 3);
        const char *texts[] = {summary_of(report), log_of(report), json_of(report)};
        for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
            assert_contains(texts[i], "could not be seen");
            assert_contains(texts[i], "Put heapjam first.");
            assert_lacks(texts[i], "No waits");
            assert_lacks(texts[i], "Negligible");
            assert_lacks(texts[i], "\"severity\":\"negligible");
        }
        report_free(report);
    }
}

TEST(a_wait_that_never_ended_is_not_negligible)
{
    struct made *made = made_new();
    queue_add(&lock_add(&made->collector, 0x7000, 0)->unfinished, 1, SECOND - MS);
    const char *summary = summary_of_made(made);
    assert_contains(summary, "1 wait for allocator locks began, and none ended.");
    assert_contains(summary, "Inconclusive");
}

TEST(waits_without_a_stack_are_owned_up_to)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 3, MS, 64);
    made_waits(made, 0, 1, MS, 64);
    const char *summary = summary_of_made(made);
    assert_contains(summary, "no stack, because heapjam's table was full: 1 wait (25%), 1.0 ms");
    assert_lacks(summary, "All were recorded");
}

TEST(the_summary_has_three_stacks_and_the_log_ten)
{
    struct report *report = made_report(busy());

    assert_contains(summary_of(report),
                    "162 waits for allocator locks took 400 ms. All were recorded.");
    assert_contains(summary_of(report), "on average 0.40 threads were waiting");
    assert_contains(summary_of(report), "\n#3  17 waits (10%)   17 us total   1.0 us max   malloc");
    assert_lacks(summary_of(report), "\n#4 ");
    assert_contains(log_of(report), "\n#10 ");
    assert_lacks(log_of(report), "\n#11 ");
    assert_contains(log_of(report), "0x103b\n");
    assert_lacks(
        written(format_named("text")->writer->write, report, (struct text_options){.top = 1}),
        "\n#2 ");
    report_free(report);
}

TEST(the_worst_stack_by_time_is_shown_after_the_first_by_count)
{
    struct report *report = made_report(busy());

    assert_contains(
        summary_of(report),
        "\nlongest #12  8 waits (5%)   400 ms total   50 ms max   malloc\n      0xc000\n");
    assert_contains(log_of(report), "\nlongest #12 ");
    assert_lacks(
        written(format_named("text")->writer->write, report, (struct text_options){.top = 12}),
        "longest #");
    report_rank(report, SORT_WAIT);
    assert_contains(summary_of(report), "#1  8 waits");
    assert_lacks(summary_of(report), "longest #");
    report_free(report);
}

TEST(the_summary_fits_one_screen)
{
    struct made *made = made_new();
    for (unsigned i = 1; i <= 5; i++)
        made_add(made, i << 12, 60, 10 * i, (struct sample){.wait_ns = MS});
    assert_in_range(lines_in(summary_of_made(made)), 20, 24);
}

TEST(waits_and_system_calls_share_one_screen_with_the_cure)
{
    struct made *made = busy();
    made_trimming(made, 0x200, MS / 2);
    struct report *report = made_report(made);

    for (unsigned columns = 80; columns <= 120; columns += 20) {
        struct text_options options = {.columns = columns, .log_name = "log"};
        const char *summary = written(text_write_summary, report, options);
        assert_in_range(lines_in(summary), 20, 24);
        assert_contains(summary, "MALLOC_TRIM_THRESHOLD_=");
        assert_contains(summary, "\n#1 ");
    }
    report_free(report);
}

TEST(the_fullest_summary_stays_within_40_lines)
{
    struct made *made = busy();
    struct capture_process *process = &made->table.process;
    made->table.allocators[0].coverage = COVERAGE_PARTIAL;
    process->release_stack = process->cpus = 1;
    for (size_t i = 0; i + 1 < sizeof made->table.allocators[0].note; i++)
        process->command[i] = process->remarks[i] = made->table.allocators[0].note[i] =
            "many "[i % 5];
    process->command_bytes = sizeof made->table.allocators[0].note;
    struct report *report = made_report(made);

    for (unsigned columns = 40; columns <= 120; columns += 20) {
        struct text_options options = {.columns = columns, .log_name = "log"};
        assert_in_range(lines_in(written(text_write_summary, report, options)), 24, 40);
    }
    assert_contains(summary_of(report), "The full report has 2 more notes.");
    report_free(report);
}

TEST(the_release_stack_is_mentioned_when_it_was_on)
{
    struct made *made = made_new();
    made->table.process.release_stack = 1;
    made->table.process.deferred_frees = 1234;
    struct report *report = made_report(made);
    assert_contains(summary_of(report), "release stack was on, and deferred 1,234 frees");
    assert_contains(log_of(report), "release stack was on, and deferred 1,234 frees");
    assert_contains(json_of(report), "\"deferred_frees\": 1234");
    report_free(report);
    assert_lacks(summary_of_made(busy()), "release stack");
}

TEST(hostile_names_stay_text)
{
    static const char hostile[] = "\033[2J\r\n\xc2\x9b\xff\"\177";
    struct made *made = busy();
    struct capture_process *process = &made->table.process;
    char *places[] = {process->command,
                      process->host,
                      process->remarks,
                      made->table.allocators[0].name,
                      made->table.allocators[0].note,
                      made->table.allocators[0].version,
                      made->table.names[0].text};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        memcpy(places[i], hostile, sizeof hostile);
    process->command_bytes = sizeof hostile;
    made->table.allocators[0].coverage = COVERAGE_PARTIAL;
    made_lock(made, hostile, MS, 1);
    struct report *report = made_report(made);
    struct stack *stack = report->stacks[STACK_WAITER]->pdata[0];
    const char *name = stack->operation = intern_string(hostile);
    stack->frames->pdata[0] = (void *)intern_frame(&(struct frame){.function = name, .file = name});

    const char *texts[] = {
        log_of(report), json_of(report),
        written(text_write_summary, report, (struct text_options){.log_name = hostile})};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_null(strpbrk(texts[i], "\033\r\177"));
        assert_lacks(texts[i], "\xc2\x9b");
        assert_contains(texts[i], "[2J");
    }
    report_free(report);
}

TEST(a_summary_skips_the_standard_library_to_reach_the_program)
{
    struct report *report = made_report(busy());
    void **frames = ((struct stack *)report->stacks[STACK_WAITER]->pdata[0])->frames->pdata;
    frames[0] = (void *)intern_frame(
        &(struct frame){.module = intern_module(intern_string("/lib/libstdc++.so.6"), NULL)});
    for (unsigned i = 1; i < 20; i++)
        frames[i] = (void *)intern_frame(
            &(struct frame){.function = intern_printf("std::f%u", i),
                            .module = intern_module(intern_string("/bin/server"), NULL)});

    assert_contains(summary_of(report), "std::f19 ");
    assert_contains(summary_of(report), "\n      0x1014");
    assert_lacks(summary_of(report), "std::f18");
    assert_contains(log_of(report), "libstdc++.so.6+0x0");
    report_free(report);
}

TEST(names_are_short_on_screen_and_whole_in_a_file)
{
    g_autofree char *arguments = g_strnfill(300, 'T');
    const char *name = intern_printf("cache<%s>::insert(int)", arguments);
    struct report *report = made_report(busy());
    ((struct stack *)report->stacks[STACK_WAITER]->pdata[0])->frames->pdata[0] =
        (void *)intern_frame(&(struct frame){.function = name});

    assert_contains(log_of(report), name);
    assert_contains(summary_of(report), "cache::insert ");
    const char *screen =
        written(format_named("text")->writer->write, report, (struct text_options){.columns = 80});
    assert_contains(screen, "cache::insert ");
    assert_lacks(screen, "\033");
    assert_contains(
        written(format_named("text")->writer->write, report, (struct text_options){.colour = true}),
        "\033[1m");
    report_free(report);
}

static void assert_in_order(const char *text, const char *first, const char *second)
{
    assert_contains(text, first);
    assert_contains(strstr(text, first), second);
}

TEST(system_calls_lead_when_only_they_matter)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 3, 1000, 64);
    made_trimming(made, 0x200, MS / 5);
    struct report *report = made_report(made);

    assert_contains(summary_of(report), "40% of the CPU time, on 1000 MiB given back");
    assert_contains(
        summary_of(report),
        "\n  Try:        MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=67108864\n");
    assert_contains(summary_of(report),
                    "\nsystem call #1  1,000 calls   200 ms total (100%)   200 us max   "
                    "1000 MiB given back   madvise from free\n");
    assert_lacks(summary_of(report), "\n#1 ");
    assert_in_order(log_of(report), "\nsystem call #1 ", "\n#1 ");
    report_free(report);
}

TEST(waits_that_matter_stay_the_headline)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 30, 4 * MS, 64);
    made_trimming(made, 0x200, MS / 2);
    struct report *report = made_report(made);

    assert_in_order(summary_of(report), "given back and taken again", "\n#1 ");
    assert_lacks(summary_of(report), "system call #1");
    assert_in_order(log_of(report), "\n#1 ", "\nsystem call #1 ");
    report_free(report);
}

TEST(negligible_system_calls_are_only_in_the_log)
{
    struct made *made = made_new();
    made_trimming(made, 0x200, 100);
    made_add(made, 0, 0, 2, (struct sample){.role = ROLE_KERNEL + KERNEL_BRK, .wait_ns = 50});
    struct report *report = made_report(made);

    assert_int_equal(lines_in(summary_of(report)), 2);
    assert_lacks(summary_of(report), "system call");
    assert_in_order(log_of(report), "1,002 system calls took", "\n  madvise ");
    assert_in_order(log_of(report), "No stack is known", "2 calls (100 ns)");
    report_free(report);
}

TEST(system_calls_that_were_not_measured_do_not_read_as_none)
{
    for (unsigned flags = 0; flags <= ALLOCATOR_KERNEL_CALLS_SEEN;
         flags += ALLOCATOR_KERNEL_CALLS_SEEN) {
        struct made *made = made_new();
        made->table.allocators[0].flags = (uint16_t)(flags | ALLOCATOR_IS_WRAPPED);
        struct report *report = made_report(made);
        assert_contains(log_of(report), flags ? "made none" : "not measured");
        assert_lacks(log_of(report), flags ? "not measured" : "made none");
        report_free(report);
    }
}

TEST(waiting_is_traced_to_system_calls_and_to_busy_cpus)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 5, 100 * MS, 64);
    made_add(made, 0x200, 3, 1,
             (struct sample){.role = ROLE_HOLDER, .wait_ns = 400 * MS, .kernel_ns = 300 * MS});
    made_lock(made, "main arena", 500 * MS, 1)->ready_ns = 60 * MS;
    struct report *report = made_report(made);

    assert_contains(summary_of(report), "80% of the waiting, 75% of that while in system calls.");
    assert_contains(log_of(report), "For 300 ms of that waiting (75%), it was in system calls");
    assert_in_order(log_of(report), "hand-off", "60 ms");
    report_free(report);
}

static void set_only_finding(struct report *report, struct finding finding)
{
    g_array_set_size(report->findings, 0);
    g_array_append_val(report->findings, finding);
}

TEST(the_first_finding_is_never_cut_and_is_ready_to_use)
{
    struct report *report = made_report(busy());
    g_autoptr(GString) text = g_string_new(NULL);
    while (text->len < 600)
        g_string_append(text, "evidence ");
    set_only_finding(report, (struct finding){.id = "few-arenas",
                                              .text = intern_printf("%scure.", text->str),
                                              .memory = "Costly.",
                                              .environment = "A=b:1,c:2\nD=it's $e\n"});
    g_ptr_array_add(report->remarks, text->str);

    const char *summary = written(text_write_summary, report, (struct text_options){.columns = 60});
    assert_contains(summary, "cure.\n");
    assert_in_range(lines_in(summary), 24, 40);
    assert_contains(log_of(report), "cure. Costly.\n    A=b:1,c:2 D='it'\\''s $e'\n");
    report_free(report);
}

TEST(allocators_are_named_only_if_there_are_several)
{
    struct made *made = busy();
    made_second_allocator(made);
    struct report *report = made_report(made);
    set_only_finding(report, (struct finding){.id = "id", .text = "text", .allocator = "glibc"});
    const char *log = log_of(report);

    assert_in_order(log, "\nAllocators\n", "  jemalloc in libarrow.so  ");
    assert_contains(log, "  full      5.3.0\n");
    assert_contains(log, "id [glibc]: text");
    assert_contains(log, "malloc   [glibc]\n");
    assert_in_order(log, "\n  0x6000 ", "   [jemalloc in libarrow.so]\n");
    report_free(report);

    report = made_report(busy());
    assert_lacks(log_of(report), "Allocators");
    assert_lacks(log_of(report), "[glibc]");
    report_free(report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_negligible_summary_is_two_or_three_lines_with_no_stack),
        cmocka_unit_test(fifty_waits_make_a_short_log),
        cmocka_unit_test(what_was_not_seen_never_reads_as_no_contention),
        cmocka_unit_test(a_wait_that_never_ended_is_not_negligible),
        cmocka_unit_test(waits_without_a_stack_are_owned_up_to),
        cmocka_unit_test(the_summary_has_three_stacks_and_the_log_ten),
        cmocka_unit_test(the_worst_stack_by_time_is_shown_after_the_first_by_count),
        cmocka_unit_test(the_summary_fits_one_screen),
        cmocka_unit_test(waits_and_system_calls_share_one_screen_with_the_cure),
        cmocka_unit_test(the_fullest_summary_stays_within_40_lines),
        cmocka_unit_test(the_release_stack_is_mentioned_when_it_was_on),
        cmocka_unit_test(hostile_names_stay_text),
        cmocka_unit_test(a_summary_skips_the_standard_library_to_reach_the_program),
        cmocka_unit_test(names_are_short_on_screen_and_whole_in_a_file),
        cmocka_unit_test(system_calls_lead_when_only_they_matter),
        cmocka_unit_test(waits_that_matter_stay_the_headline),
        cmocka_unit_test(negligible_system_calls_are_only_in_the_log),
        cmocka_unit_test(system_calls_that_were_not_measured_do_not_read_as_none),
        cmocka_unit_test(waiting_is_traced_to_system_calls_and_to_busy_cpus),
        cmocka_unit_test(the_first_finding_is_never_cut_and_is_ready_to_use),
        cmocka_unit_test(allocators_are_named_only_if_there_are_several),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
