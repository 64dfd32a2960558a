/* Each finding's evidence, its near miss, and the advice for each allocator and version. */
#include "report/analysis/analysis.h"
#include "report/model/model.h"
#include "tests/unit/made_capture.h"

/* Frees `made`. Without an id, the first finding. One that is absent has an empty id and text. */
static struct finding finding_of(struct made *made, const char *id)
{
    struct report *report = made_report(made);
    struct finding found = {.id = "", .text = ""};
    for (guint i = report->findings->len; i--;)
        if (!id || strcmp(g_array_index(report->findings, struct finding, i).id, id) == 0)
            found = g_array_index(report->findings, struct finding, i);
    report_free(report);
    return found;
}

static const char *finding_in(struct made *made, const char *id)
{
    return finding_of(made, id).text;
}

static const char *first_id(struct made *made)
{
    return finding_of(made, NULL).id;
}

static const char *verdict_of(struct made *made)
{
    struct report *report = made_report(made);
    const char *verdict = report_verdict(report);
    report_free(report);
    return verdict;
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
    assert_contains(finding_in(sharing(1, 4, 3), "few-arenas"), "4 threads share 1 arena (");
    assert_contains(finding_in(sharing(1, 4, 3), "few-arenas"),
                    "MALLOC_ARENA_MAX=64 (the default)");
    assert_contains(finding_in(sharing(64, 200, 3), "few-arenas"), "MALLOC_ARENA_MAX=200.");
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
    assert_contains(cache_advice("glibc", "2.36", 1032, 1033), "try a pool");
    assert_contains(cache_advice("glibc", "2.9", 1032, 1033), "try a pool");
    assert_contains(cache_advice("glibc", "2.36", 128, 1000), "tcache_max=1032.");
    assert_contains(cache_advice("glibc", "2.42", 1032, 4000), "tcache_max=4120.");
    assert_contains(cache_advice("glibc", "2.42", 1032, 3 << 20), "try a pool");
    assert_contains(cache_advice("glibc", "2.43", 1032, 4000), "only for its own size");
    assert_contains(cache_advice("jemalloc", "5.3.0", 32768, 9 << 20), "=oversize_threshold:0");
    assert_contains(cache_advice("jemalloc", "5.3.0-0-g54ea", 32768, 60000), "=tcache_max:65536.");
    assert_contains(cache_advice("jemalloc", "5.2.1-0-gea6b", 32768, 60000), "=lg_tcache_max:16.");
    assert_contains(cache_advice("jemalloc", "5.3.1-0-g8103", 32768, 60000), "try a pool");
    assert_contains(cache_advice("tcmalloc", "2.10", 262144, 1 << 20), "try a pool");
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
    assert_contains(finding_in(freeing(5 * MS), "cross-thread-free"), "probably free blocks");
    assert_contains(finding_in(freeing(5 * MS), "cross-thread-free"), "free in 0x200");
    assert_string_equal(finding_in(freeing(MS / 2), "cross-thread-free"), "");
}

static struct made *holding(uint64_t long_ns, uint64_t preempted_ns)
{
    struct made *made = contended(4000);
    made->table.process.cpus = 1;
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

/* Large blocks in one arena, `foreign` of every 10 freed by another thread than their own. */
static struct made *tied(unsigned foreign, uint32_t allocating_threads)
{
    struct made *made = made_new();
    struct sample sample = {.operation = OP_FREE,
                            .wait_ns = 5000,
                            .size_class = (uint8_t)size_class_of(4000, GLIBC_SLACK)};

    made_add(made, 0x100, 1, (10 - foreign) * 10000, sample);
    sample.foreign_ns = sample.wait_ns;
    made_add(made, 0x200, 1, foreign * 10000, sample);
    made->table.allocators[0].arena_limit = 1;
    made_lock(made, "main arena", 500 * MS, allocating_threads);
    return made;
}

TEST(of_causes_that_are_all_true_the_one_with_the_best_remedy_leads)
{
    assert_string_equal(first_id(tied(0, 4)), "few-arenas");
    assert_string_equal(first_id(tied(5, 4)), "cross-thread-free");
    assert_string_equal(first_id(tied(5, 1)), "cross-thread-free");
    assert_string_equal(first_id(tied(0, 1)), "above-thread-cache");
}

/* Half a second of waits, nearly all for want of a CPU, and this many short ones besides. */
static struct made *short_of_cpus(unsigned short_waits, uint32_t arena_limit, uint32_t cpus)
{
    struct made *made = sharing(arena_limit, 100, 3);

    made_waits(made, 0x200, short_waits, 2000, 64);
    made->table.locks[1].ready_ns = 450 * MS;
    made->table.process.cpus = cpus;
    made->table.process.cpu_ns = cpus * SECOND;
    return made;
}

TEST(a_shortage_of_cpus_leads_unless_the_contention_costs_cpu_time_too)
{
    assert_string_equal(first_id(short_of_cpus(0, 1, 2)), "preempted-holder");
    assert_contains(finding_in(short_of_cpus(0, 1, 2), "preempted-holder"), "90% of the waiting");
    assert_contains(verdict_of(short_of_cpus(0, 1, 2)), "shortage of CPUs");
    assert_string_equal(first_id(short_of_cpus(20000, 1, 2)), "few-arenas");
    assert_string_equal(first_id(short_of_cpus(0, 64, 1)), "preempted-holder");
}

TEST(no_shortage_is_claimed_while_cpus_stand_idle)
{
    for (uint64_t others_ns = 0; others_ns <= SECOND; others_ns += SECOND) {
        struct made *made = short_of_cpus(0, 1, 2);
        made->table.process.cpu_ns = SECOND;
        made->table.process.others_cpu_ns = others_ns;
        assert_int_equal(*finding_in(made, "preempted-holder") != 0, others_ns != 0);
    }
}

TEST(neighbours_on_cpus_beyond_the_quota_are_no_shortage)
{
    struct made *made = short_of_cpus(0, 1, 64);
    made->table.process.cpu_quota = 8000;
    made->table.process.cpu_ns = 2 * SECOND;
    made->table.process.others_cpu_ns = 10 * SECOND;
    assert_string_equal(finding_in(made, "preempted-holder"), "");
}

TEST(one_throttled_period_explains_only_so_much)
{
    for (uint64_t periods = 1; periods <= 100; periods += 99) {
        struct made *made = sharing(1, 2, 2);
        made_waits(made, 0x200, 400, 5 * MS, 64);
        made->table.process.cpu_quota = 2000;
        made->table.process.throttled_periods = periods;
        assert_int_equal(*finding_in(made, "cpu-limit") != 0, periods > 1);
    }
}

static struct made *working(struct made *made, const char *name, const char *preload)
{
    made_add(made, 0x600, 1, 100,
             (struct sample){.role = ROLE_CPU, .operation = OP_MALLOC, .wait_ns = 4 * MS});
    g_strlcpy(made->table.process.preload, preload, sizeof made->table.process.preload);
    return using(made, name, "5.3.0", 32768);
}

TEST(only_an_allocator_that_a_preload_can_replace_is_replaced)
{
    assert_contains(finding_in(working(made_new(), "glibc", ""), NULL), "install the package");
    assert_contains(finding_in(working(made_new(), "jemalloc", "libjemalloc.so.2"), NULL),
                    "No allocator is usually better");
    assert_contains(finding_in(working(made_new(), "jemalloc", ""), NULL), "is linked in");
    assert_contains(finding_in(working(made_new(), "mimalloc", "libmimalloc.so.2"), NULL),
                    "No allocator is usually better");
}

TEST(a_few_samples_are_no_finding)
{
    struct made *made = made_new();
    made->table.process.cpu_ns = 20 * MS;
    made_add(made, 0x600, 1, 4,
             (struct sample){.role = ROLE_CPU, .operation = OP_MALLOC, .wait_ns = 4 * MS});
    made_waits(made, 0x100, 100, 5 * MS, 64);
    assert_string_equal(finding_in(made, "allocator-work"), "");
}

TEST(own_work_leads_unless_the_waits_do_and_cost_much)
{
    assert_string_equal(first_id(working(sharing(64, 100, 3), "glibc", "")), "few-arenas");
    assert_string_equal(first_id(working(short_of_cpus(0, 64, 1), "glibc", "")), "allocator-work");
}

static const char *cache_count_advice(const char *version)
{
    struct made *made = using(contended(64), "glibc", version, 1032);
    strcpy(made->table.allocators[0].settings, "tcache_count:0");
    return finding_of(made, "costly-setting").environment;
}

TEST(defaults_and_limits_follow_the_version_and_the_page_size)
{
    assert_string_equal(cache_count_advice("2.42"), "GLIBC_TUNABLES=glibc.malloc.tcache_count=7\n");
    assert_string_equal(cache_count_advice("2.43"),
                        "GLIBC_TUNABLES=glibc.malloc.tcache_count=16\n");

    struct made *made = using(contended(60000), "jemalloc", "5.3.1", 32768);
    made->table.process.page_bytes = 64 << 10;
    assert_contains(finding_in(made, "above-thread-cache"), "=tcache_max:65536.");
}

TEST(more_arenas_than_the_default_lead_over_a_shortage_of_cpus_only_if_spinning_is_costly)
{
    assert_string_equal(first_id(short_of_cpus(0, 64, 2)), "preempted-holder");
    assert_contains(finding_in(short_of_cpus(0, 64, 2), "few-arenas"), "MALLOC_ARENA_MAX=100");
    assert_string_equal(first_id(short_of_cpus(50000, 64, 2)), "few-arenas");
}

TEST(an_arena_of_the_programs_own_leads_only_if_sharing_it_costs_cpu_time)
{
    for (unsigned spins = 0; spins <= 20000; spins += 20000) {
        struct made *made = using(short_of_cpus(spins, 64, 2), "jemalloc", "5.3.0", 32768);
        made->table.locks[1].arena = 70;
        assert_string_equal(first_id(made), spins ? "shared-manual-arena" : "preempted-holder");
    }
}

static struct made *waiting(unsigned count, uint64_t each_ns)
{
    struct made *made = made_new();
    made_waits(made, 0x100, count, each_ns, 64);
    return made;
}

TEST(a_few_waits_are_too_few_to_judge_unless_one_is_very_long)
{
    assert_contains(verdict_of(waiting(12, 2 * MS)), "Inconclusive: there were too few waits");
    assert_contains(verdict_of(waiting(12, 20 * MS)), "Inconclusive: there were too few waits");
    assert_contains(verdict_of(waiting(12, 10000)), "Negligible");
    assert_contains(verdict_of(waiting(2, 200 * MS)), "Severe");
}

TEST(severe_without_a_cause_says_what_to_try)
{
    assert_contains(verdict_of(contended(64)), "Severe");
    struct report *unknown = made_report(contended(64)), *known = made_report(sharing(1, 4, 3));
    assert_contains(document_fallback_advice(unknown), "no known cause fits");
    assert_null(document_fallback_advice(known));
    report_free(unknown);
    report_free(known);
}

/* A process with a peak of 100 MiB, whose allocator gave this much back in 100 calls. */
static struct made *releasing(enum kernel_call call, uint64_t released_mib, uint64_t faulted_mib)
{
    struct made *made = made_new();

    made_add(made, 0x500, 1, 100,
             (struct sample){.role = (uint8_t)(ROLE_KERNEL + call),
                             .operation = OP_FREE,
                             .wait_ns = MS,
                             .returned_bytes = (released_mib << 20) / 100});
    made->table.process.peak_resident_bytes = 100 << 20;
    made->table.process.minor_faults = faulted_mib << 8;
    made->table.process.system_ns = 600 * MS;
    return made;
}

TEST(only_memory_that_comes_back_is_a_cost)
{
    assert_string_equal(first_id(releasing(KERNEL_MADVISE, 1000, 1100)), "heap-trimming");
    assert_string_equal(first_id(releasing(KERNEL_MUNMAP, 1000, 1100)), "mmap-per-block");
    /* Each is the unmapping of a whole heap. */
    assert_string_equal(first_id(releasing(KERNEL_MUNMAP, 6400, 6500)), "heap-trimming");
    assert_contains(verdict_of(releasing(KERNEL_MADVISE, 100, 100)), "Negligible");
    /* The program's own mappings took these faults. */
    assert_contains(verdict_of(releasing(KERNEL_MADVISE, 100, 1100)), "Negligible");
    assert_contains(verdict_of(releasing(KERNEL_MADVISE, 0, 1100)), "Negligible");
}

/* A MiB is faulted in again in fewer faults, each of which clears more. */
static struct report *trimming_with_pages(uint32_t page_bytes)
{
    struct made *made = releasing(KERNEL_MADVISE, 1000, 1100);

    made->table.process.page_bytes = page_bytes;
    made->table.process.minor_faults = (1100 << 20) / page_bytes;
    return made_report(made);
}

TEST(faults_are_counted_in_the_pages_of_the_traced_machine)
{
    struct report *small = trimming_with_pages(4 << 10), *large = trimming_with_pages(64 << 10);

    assert_in_range(report_kernel_cost_ns(large), 250 * MS, 300 * MS);
    assert_contains(json_of(large), "\"page_bytes\":65536");
    report_merge(small, large);
    assert_in_range(small->kernel.page_bytes * small->kernel.minor_faults >> 20, 2199, 2200);
    report_free(small);
    report_free(large);
}

TEST(huge_pages_take_few_faults_and_are_a_cost_all_the_same)
{
    struct made *made = using(releasing(KERNEL_MADVISE, 3200, 0), "jemalloc", "5.3.0", 32768);
    made->table.process.minor_faults = 1700;
    struct report *report = made_report(made);
    assert_in_range(report_kernel_cost_ns(report), 350 * MS, 600 * MS);
    report_free(report);
}

static const char *purge_settings(const char *version, uint64_t mib_each)
{
    struct made *made = releasing(KERNEL_MADVISE, 100 * mib_each, 100 * mib_each + 100);
    made->table.process.peak_resident_bytes = 10 << 20;
    return finding_of(using(made, "jemalloc", version, 32768), "eager-purge").environment;
}

TEST(a_block_that_is_given_back_in_pieces_may_be_oversize)
{
    assert_string_equal(purge_settings("5.3.1", 12), "MALLOC_CONF=oversize_threshold:0\n");
    assert_string_equal(purge_settings("5.3.1", 6),
                        "MALLOC_CONF=oversize_threshold:0,dirty_decay_ms:120000\n");
    assert_string_equal(purge_settings("5.3.0", 6), "MALLOC_CONF=dirty_decay_ms:120000\n");
}

TEST(a_tcmalloc_that_may_be_googles_gets_none_of_gperftools_settings)
{
    struct made *made = using(releasing(KERNEL_MADVISE, 1000, 1100), "tcmalloc", "", 262144);
    assert_null(strstr(finding_in(made, "eager-purge"), "TCMALLOC_"));
    made = using(releasing(KERNEL_MADVISE, 1000, 1100), "tcmalloc", "2.10", 262144);
    assert_contains(finding_in(made, "eager-purge"), "TCMALLOC_DISABLE_MEMORY_RELEASE=1");
}

TEST(a_value_for_mallopt_fits_an_int)
{
    struct made *made = releasing(KERNEL_MADVISE, 30000, 33000);
    made->table.process.peak_resident_bytes = UINT64_C(3000) << 20;
    strcpy(made->table.allocators[0].settings, "trim_threshold:4096,trim_threshold_by_mallopt:1");
    assert_contains(finding_in(made, "heap-trimming"), "make it 2147483647 there");
}

TEST(a_threshold_that_this_glibc_would_ignore_is_not_advised)
{
    struct made *made = using(releasing(KERNEL_MUNMAP, 4000, 4100), "glibc", "2.34", 1032);
    assert_null(finding_of(made, "mmap-per-block").environment);
    assert_contains(finding_of(releasing(KERNEL_MUNMAP, 4000, 4100), "mmap-per-block").environment,
                    "MALLOC_MMAP_THRESHOLD_=67108864\n");
}

TEST(advice_is_for_the_copy_of_jemalloc_that_waited)
{
    struct made *made = made_new();
    uint64_t frame = 0x100;
    struct sample sample = {
        .role = ROLE_WAITER,
        .operation = OP_MALLOC,
        .end_ns = SECOND,
        .wait_ns = 5 * MS,
        .stack = collector_stack(&made->collector, &frame, 1, 1 << STACK_ALLOCATOR_SHIFT)};

    collector_set_allocator(&made->collector, 1,
                            &(struct capture_allocator){.name = "jemalloc",
                                                        .coverage = COVERAGE_FULL,
                                                        .module = "/lib/libframes.so",
                                                        .prefix = "_rjem_"});
    strcpy(made->table.process.environment,
           "MALLOC_CONF=narenas:9\n_RJEM_MALLOC_CONF=narenas:1,junk:false\n");
    for (unsigned i = 0; i < 100; i++)
        collector_add(&made->collector, 1, &sample);
    made_lock(made, "", 500 * MS, 3)->allocator = 1;

    struct finding finding = finding_of(made, "few-arenas");
    assert_string_equal(finding.allocator, "jemalloc in libframes.so");
    assert_string_equal(finding.environment, "_RJEM_MALLOC_CONF=junk:false,narenas:32\n");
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
        cmocka_unit_test(of_causes_that_are_all_true_the_one_with_the_best_remedy_leads),
        cmocka_unit_test(a_shortage_of_cpus_leads_unless_the_contention_costs_cpu_time_too),
        cmocka_unit_test(
            more_arenas_than_the_default_lead_over_a_shortage_of_cpus_only_if_spinning_is_costly),
        cmocka_unit_test(an_arena_of_the_programs_own_leads_only_if_sharing_it_costs_cpu_time),
        cmocka_unit_test(a_few_waits_are_too_few_to_judge_unless_one_is_very_long),
        cmocka_unit_test(severe_without_a_cause_says_what_to_try),
        cmocka_unit_test(only_memory_that_comes_back_is_a_cost),
        cmocka_unit_test(faults_are_counted_in_the_pages_of_the_traced_machine),
        cmocka_unit_test(huge_pages_take_few_faults_and_are_a_cost_all_the_same),
        cmocka_unit_test(a_block_that_is_given_back_in_pieces_may_be_oversize),
        cmocka_unit_test(a_threshold_that_this_glibc_would_ignore_is_not_advised),
        cmocka_unit_test(advice_is_for_the_copy_of_jemalloc_that_waited),
        cmocka_unit_test(no_shortage_is_claimed_while_cpus_stand_idle),
        cmocka_unit_test(neighbours_on_cpus_beyond_the_quota_are_no_shortage),
        cmocka_unit_test(one_throttled_period_explains_only_so_much),
        cmocka_unit_test(a_few_samples_are_no_finding),
        cmocka_unit_test(only_an_allocator_that_a_preload_can_replace_is_replaced),
        cmocka_unit_test(own_work_leads_unless_the_waits_do_and_cost_much),
        cmocka_unit_test(defaults_and_limits_follow_the_version_and_the_page_size),
        cmocka_unit_test(a_tcmalloc_that_may_be_googles_gets_none_of_gperftools_settings),
        cmocka_unit_test(a_value_for_mallopt_fits_an_int),
        cmocka_unit_test(threads_lost_are_weighed_against_busy_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
