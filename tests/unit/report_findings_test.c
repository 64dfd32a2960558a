/* Each finding's evidence, its near miss, and the advice for each allocator and version. */
#include "report/analysis/verdict.h"
#include "tests/unit/made_capture.h"

/* Frees `made`. Returns the finding's text, or "". */
static const char *finding_in(struct made *made, const char *id)
{
    struct report *report = made_report(made);
    const char *text = "";
    for (guint i = 0; i < report->findings->len; i++)
        if (strcmp(g_array_index(report->findings, struct finding, i).id, id) == 0)
            text = g_array_index(report->findings, struct finding, i).text;
    report_free(report);
    return text;
}

static struct made *using(struct made *made, const char *name, const char *version,
                          uint64_t thread_cache_max)
{
    struct capture_allocator *allocator = &made->table.allocators[0];
    g_strlcpy(allocator->name, name, sizeof allocator->name);
    g_strlcpy(allocator->version, version, sizeof allocator->version);
    allocator->thread_cache_max = thread_cache_max;
    allocator->class_slack = strcmp(name, "glibc") == 0 ? GLIBC_SLACK : 0;
    return made;
}

/* 100 waits that come to half the run. */
static struct made *contended(uint64_t bytes)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 100, 5 * MS, bytes);
    return made;
}

static struct made *sharing(uint32_t arena_limit, uint32_t threads, uint32_t allocating_threads)
{
    struct made *made = contended(64);
    made->table.allocators[0].arena_limit = arena_limit;
    made->table.process.threads = threads;
    made_lock(made, "main arena", 500 * MS, allocating_threads);
    return made;
}

TEST(few_arenas_needs_threads_that_allocate_from_one_arena)
{
    assert_contains(finding_in(sharing(1, 4, 3), "few-arenas"), "4 threads share 1 arena:");
    assert_contains(finding_in(sharing(1, 4, 3), "few-arenas"),
                    "MALLOC_ARENA_MAX=64 (the default)");
    assert_contains(finding_in(sharing(64, 200, 3), "few-arenas"), "MALLOC_ARENA_MAX=200;");
    assert_contains(finding_in(using(sharing(1, 4, 3), "jemalloc", "5.3.0", 0), "few-arenas"),
                    "Try MALLOC_CONF=narenas:64");
    assert_string_equal(finding_in(sharing(1, 4, 1), "few-arenas"), "");
    assert_string_equal(finding_in(sharing(8, 4, 3), "few-arenas"), "");
}

static const char *cache_advice(const char *name, const char *version, uint64_t cache_max,
                                uint64_t bytes)
{
    return finding_in(using(contended(bytes), name, version, cache_max), "above-thread-cache");
}

TEST(the_thread_cache_is_raised_only_where_that_works)
{
    assert_string_equal(cache_advice("glibc", "2.36", 1032, 1032), "");
    assert_contains(cache_advice("glibc", "2.36", 1032, 1033), "Try reusing");
    assert_contains(cache_advice("glibc", "2.9", 1032, 1033), "Try reusing");
    assert_contains(cache_advice("glibc", "2.36", 128, 1000), "tcache_max=1032.");
    assert_contains(cache_advice("glibc", "2.42", 1032, 4000), "tcache_max=4104.");
    assert_contains(cache_advice("jemalloc", "5.3.0-0-g54ea", 32768, 60000), "=tcache_max:65536.");
    assert_contains(cache_advice("jemalloc", "5.2.1-0-gea6b", 32768, 60000), "=lg_tcache_max:16.");
    assert_contains(cache_advice("jemalloc", "5.3.1-0-g8103", 32768, 60000), "Try reusing");
    assert_contains(cache_advice("tcmalloc", "2.10", 262144, 1 << 20), "Try reusing");
}

static struct made *freeing(uint64_t foreign_ns)
{
    struct made *made = contended(64);
    made_add(made, 0x200, 1, 100,
             (struct sample){.operation = OP_FREE, .wait_ns = 5 * MS, .foreign_ns = foreign_ns});
    return made;
}

TEST(cross_thread_free_needs_blocks_of_other_threads)
{
    assert_contains(finding_in(freeing(5 * MS), "cross-thread-free"), "50% of the waiting");
    assert_contains(finding_in(freeing(5 * MS), "cross-thread-free"), "free in 0x200");
    assert_string_equal(finding_in(freeing(MS / 2), "cross-thread-free"), "");
}

static struct made *holding(uint64_t long_ns, uint64_t preempted_ns)
{
    struct made *made = contended(4000);
    made_add(made, 0x300, 1, 10,
             (struct sample){.role = ROLE_HOLDER,
                             .operation = OP_MALLOC_TRIM,
                             .wait_ns = 45 * MS,
                             .max_ns = 20 * MS,
                             .long_ns = long_ns,
                             .preempted_ns = preempted_ns});
    return made;
}

TEST(a_long_holder_is_told_from_one_that_lost_its_cpu)
{
    assert_contains(finding_in(holding(45 * MS, 0), "long-holder"),
                    "malloc_trim in 0x300 held a lock for up to 20 ms at a time, which caused 90%");
    assert_string_equal(finding_in(holding(45 * MS, 0), "preempted-holder"), "");
    assert_string_equal(finding_in(holding(45 * MS, 0), "above-thread-cache"), "");
    assert_string_equal(finding_in(holding(15 * MS, 30 * MS), "long-holder"), "");
    assert_contains(finding_in(holding(15 * MS, 30 * MS), "preempted-holder"), "60% of the");
    assert_string_equal(finding_in(holding(0, 0), "long-holder"), "");
}

TEST(negligible_contention_gets_no_advice)
{
    struct made *made = sharing(1, 4, 3);
    made->table.process.sampled_ns = 100 * SECOND;
    assert_string_equal(finding_in(made, "few-arenas"), "");
}

static enum severity severity_of(uint64_t wait_ns, unsigned busy_cpus, enum coverage coverage)
{
    struct made *made = made_new();
    made_waits(made, 0x100, 1, wait_ns, 64);
    made->table.process.cpu_ns = busy_cpus * SECOND;
    made->table.allocators[0].coverage = (uint16_t)coverage;
    struct report *report = made_report(made);
    enum severity severity = report_severity(report);
    report_free(report);
    return severity;
}

TEST(threads_lost_are_weighed_against_busy_cpus)
{
    assert_int_equal(severity_of(300 * MS, 1, COVERAGE_FULL), SEVERITY_SEVERE);
    assert_int_equal(severity_of(300 * MS, 8, COVERAGE_FULL), SEVERITY_MODERATE);
    assert_int_equal(severity_of(300 * MS, 64, COVERAGE_FULL), SEVERITY_NEGLIGIBLE);
    assert_int_equal(severity_of(5 * MS, 0, COVERAGE_FULL), SEVERITY_NEGLIGIBLE);
    assert_int_equal(severity_of(5 * MS, 1, COVERAGE_PARTIAL), SEVERITY_UNKNOWN);
    assert_int_equal(severity_of(300 * MS, 1, COVERAGE_PARTIAL), SEVERITY_SEVERE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_arenas_needs_threads_that_allocate_from_one_arena),
        cmocka_unit_test(the_thread_cache_is_raised_only_where_that_works),
        cmocka_unit_test(cross_thread_free_needs_blocks_of_other_threads),
        cmocka_unit_test(a_long_holder_is_told_from_one_that_lost_its_cpu),
        cmocka_unit_test(negligible_contention_gets_no_advice),
        cmocka_unit_test(threads_lost_are_weighed_against_busy_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
