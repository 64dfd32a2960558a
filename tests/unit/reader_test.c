#include "collector/collector.h"
#include "collector/internal.h"
#include "tests/unit/table.h"

static struct capture_tally *record_one_wait(void)
{
    collector_module(collector, "/bin/host", NULL, 0, MODULE_PROGRAM);
    lock_add(collector, 0x1000, 0);
    add_wait(1, 1, 3, 100);
    return &table->tallies[OVERFLOW_TALLIES];
}

static void assert_refused(const void *bytes, size_t size, const char *phrase)
{
    struct capture capture;
    const char *problem = open_bytes(&capture, bytes, size);
    if (!problem || !strstr(problem, phrase))
        fail_msg("expected \"%s\", got \"%s\"", phrase, problem ? problem : "no problem");
}

/* Spoils one field of the table, expects a refusal, and mends the field again. */
#define ASSERT_REFUSED_WITH(field, value, phrase)                                                  \
    do {                                                                                           \
        __auto_type sound = (field);                                                               \
        (field) = (value);                                                                         \
        assert_refused(table, sizeof *table, phrase);                                              \
        (field) = sound;                                                                           \
        table_open();                                                                              \
    } while (0)

#define ASSERT_REFUSED_UNENDED(text, phrase)                                                       \
    do {                                                                                           \
        memset(text, 'x', sizeof(text) - 1);                                                       \
        ASSERT_REFUSED_WITH((text)[sizeof(text) - 1], 'x', phrase);                                \
    } while (0)

TEST(foreign_newer_and_damaged_headers_are_told_apart)
{
    struct capture_header *header = &table->header;
    ASSERT_REFUSED_WITH(header->magic[0], '{', "not a heapjam capture");
    ASSERT_REFUSED_WITH(header->version, CAPTURE_VERSION + 1, "newer");
    ASSERT_REFUSED_WITH(header->version, 0, "header is damaged");
    ASSERT_REFUSED_WITH(header->file_bytes, sizeof *table - 64, "header is damaged");
    ASSERT_REFUSED_WITH(header->section_count, UINT32_MAX, "header is damaged");
}

TEST(a_capture_cut_anywhere_is_refused_as_truncated)
{
    record_one_wait();
    struct capture_header *whole = table_compact();
    for (size_t size = 1; size < whole->file_bytes; size += size < 300 ? 1 : 997) {
        void *part = NULL;
        assert_int_equal(posix_memalign(&part, CAPTURE_ALIGNMENT, size), 0);
        memcpy(part, whole, size);
        assert_refused(part, size, size < 8 ? "not a heapjam capture" : "truncated");
        free(part);
    }
    free(whole);
}

TEST(sections_must_all_be_there_and_inside_the_file)
{
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++) {
        struct capture_section *section = &table->header.sections[tag];
        if (section->tag < SECTIONS_REQUIRED)
            ASSERT_REFUSED_WITH(section->tag, 1000, "sections");
        ASSERT_REFUSED_WITH(section->item_bytes, 0, "sections");
        ASSERT_REFUSED_WITH(section->item_bytes, section->item_bytes / 2, "sections");
        ASSERT_REFUSED_WITH(section->offset, section->offset + 8, "sections");
        ASSERT_REFUSED_WITH(section->offset, sizeof *table + 64, "sections");
        ASSERT_REFUSED_WITH(section->items, UINT64_C(1) << 61, "sections");
    }
}

/* A compact capture whose items each have `extra` more bytes, as a later release may write it. */
static struct capture_header *with_longer_items(unsigned extra)
{
    struct capture_header *compact = table_compact();
    struct capture_header *longer = zeroed(2 * compact->file_bytes);

    *longer = *compact;
    longer->file_bytes = sizeof *longer + CAPTURE_ALIGNMENT; /* room for another section */
    for (unsigned i = 0; i < SECTION_COUNT; i++) {
        struct capture_section from = compact->sections[i], *to = &longer->sections[i];
        to->item_bytes += from.tag == SECTION_STACKS || from.tag == SECTION_PATHS ? 0 : extra;
        to->offset = longer->file_bytes;
        longer->file_bytes += layout_section_bytes(*to);
        memset((char *)longer + to->offset, 0xff, layout_section_bytes(*to));
        for (size_t item = 0; item < from.items; item++)
            memcpy((char *)longer + to->offset + item * to->item_bytes,
                   (char *)compact + from.offset + item * from.item_bytes, from.item_bytes);
    }
    free(compact);
    return longer;
}

TEST(a_section_with_an_unknown_tag_is_skipped)
{
    record_one_wait();
    struct capture_header *header = with_longer_items(0);
    struct capture_section extra = {.tag = 77, .item_bytes = 5, .offset = 3, .items = UINT64_MAX};
    memcpy((char *)header + offsetof(struct capture_header, sections) + sizeof header->sections,
           &extra, sizeof extra);
    header->section_count++;

    struct capture capture = {0};
    assert_null(open_bytes(&capture, header, header->file_bytes));
    assert_int_equal(sum_of(&capture, 1, SUM_WAIT_NS), 100);
}

TEST(fields_that_a_later_release_added_are_skipped)
{
    record_one_wait();
    struct capture_header *longer = with_longer_items(24);
    struct capture capture = {0};

    assert_null(open_bytes(&capture, longer, longer->file_bytes));
    assert_int_equal(sum_of(&capture, 1, SUM_WAIT_NS), 100);
    assert_string_equal(&capture.paths[capture.modules[1].path], "/bin/host");
    assert_int_equal(capture.locks[1].address, 0x1000);
    assert_int_equal(capture.lanes[1].latest_ns, 100);
}

TEST(fields_and_sections_that_an_earlier_release_lacked_are_zero)
{
    /* Locks that end before their names, in a capture that has no lanes. */
    uint32_t short_bytes = offsetof(struct capture_lock, name);
    struct capture_lock lock = {.address = 0x1000, .name = "too far"};
    struct stored_capture stored;
    struct capture capture = {0};

    assert_null(capture_inspect(&stored, table, sizeof *table));
    memcpy((char *)table->locks + short_bytes, &lock, sizeof lock);
    stored.sections[SECTION_LOCKS].item_bytes = short_bytes;
    stored.sections[SECTION_LOCKS].items = 2;
    stored.sections[SECTION_LANES] = (struct capture_section){0};

    void *copy = aligned_alloc(CAPTURE_ALIGNMENT, capture_converted_bytes(&stored));
    memset(copy, 0xff, capture_converted_bytes(&stored));
    assert_null(capture_open(&capture, &stored, copy));
    assert_int_equal(capture.lock_count, 2);
    assert_int_equal(capture.locks[1].address, 0x1000);
    assert_string_equal(capture.locks[1].name, "");
    assert_int_equal(capture.lane_count, 0);
    free(copy);
}

TEST(only_version_1_takes_the_mallopt_flag_from_its_remark)
{
    strcpy(table->process.remarks, "First.\nThe program limits its arenas with mallopt(), which "
                                   "overrides MALLOC_ARENA_MAX.");
    assert_int_equal(table_open().allocators[0].flags, 0);
    table->header.version = 1;
    assert_int_equal(table_open().allocators[0].flags, ALLOCATOR_LIMIT_SET_BY_MALLOPT);
    memset(table->process.remarks, 0, sizeof table->process.remarks);
    assert_int_equal(table_open().allocators[0].flags, 0);
}

TEST(version_1_keeps_the_count_and_time_of_its_unfinished_waits)
{
    const uint64_t week_ns = UINT64_C(7) * 24 * 3600 * 1000000000;
    struct capture_lock *lock = lock_add(collector, 0x1000, 0);

    /* Two waits, from before and after the last sample, and a word that was the writer's own. */
    table->header.version = 1;
    table->process.sampled_ns = week_ns;
    lock->unfinished = (struct queue){((week_ns - 300) + (week_ns + 700)) << 16 | 2, 12345};
    struct queue widened = table_open().locks[1].unfinished;
    assert_int_equal(widened.count, 2);
    assert_int_equal(queue_elapsed(widened, week_ns + 1000), 1300 + 300);
}

TEST(a_lane_that_counts_for_a_missing_lock_is_refused)
{
    ASSERT_REFUSED_WITH(table->lanes[1].locks[5].lock, COLLECTOR_LOCKS + 1, "lock");
}

TEST(a_lock_that_is_added_during_a_compact_copy_keeps_its_counts)
{
    struct capture_pieces pieces;
    struct capture capture = {0};

    record_one_wait();
    collector_pieces(collector, &pieces);
    lock_count_wait(collector, 1, lock_add(collector, 0x2000, 0), 70);
    struct capture_header *compact = pieces_join(&pieces);
    assert_null(open_bytes(&capture, compact, compact->file_bytes));
    assert_int_equal(capture.locks[0].counts.wait_ns, 70);
    free(compact);
}

TEST(a_damaged_process_is_refused)
{
    struct capture_process *process = &table->process;
    ASSERT_REFUSED_WITH(process->pid, 0, "process");
    ASSERT_REFUSED_WITH(process->depth, 0, "process");
    ASSERT_REFUSED_WITH(process->command_bytes, sizeof process->command + 1, "process");
    ASSERT_REFUSED_WITH(table->allocators[0].coverage, COVERAGE_FULL + 1, "process");
    ASSERT_REFUSED_WITH(table->allocators[0].class_slack, 16, "process");
    ASSERT_REFUSED_UNENDED(process->host, "process");
    ASSERT_REFUSED_UNENDED(process->remarks, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[0].name, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[0].version, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[0].note, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[1].module, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[1].prefix, "process");
    ASSERT_REFUSED_UNENDED(table->allocators[1].settings, "process");
    ASSERT_REFUSED_UNENDED(process->environment, "process");
    process->command_bytes = sizeof process->command;
    ASSERT_REFUSED_UNENDED(process->command, "process");
    process->ending = ENDING_DETACHED + 1;
    assert_refused(table, sizeof *table, "process");
}

TEST(a_damaged_name_is_refused)
{
    record_one_wait();
    ASSERT_REFUSED_WITH(table->locks[1].allocator, CAPTURE_ALLOCATORS, "name");
    ASSERT_REFUSED_WITH(table->modules[1].path, COLLECTOR_PATH_BYTES, "name");
    ASSERT_REFUSED_WITH(table->modules[1].build_id_bytes, CAPTURE_BUILD_ID_MAX + 1, "name");
    ASSERT_REFUSED_UNENDED(table->locks[1].name, "name");
    ASSERT_REFUSED_UNENDED(table->names[1].text, "name");
    ASSERT_REFUSED_UNENDED(table->paths, "name");
}

TEST(a_damaged_stack_is_refused)
{
    struct capture_tally *tally = record_one_wait();
    struct capture_stack *stack = (struct capture_stack *)&table->stack_words[tally->stack];
    ASSERT_REFUSED_WITH(tally->role, 0, "stack");
    ASSERT_REFUSED_WITH(tally->operation, OP_COUNT, "stack");
    ASSERT_REFUSED_WITH(tally->size_class, SIZE_CLASSES, "stack");
    ASSERT_REFUSED_WITH(tally->stack, UINT32_MAX, "stack");
    ASSERT_REFUSED_WITH(stack->depth, CAPTURE_DEPTH_MAX + 1, "stack");
    ASSERT_REFUSED_WITH(stack->frames[3], 1, "stack");

    uint64_t in_no_module = frame_make(COLLECTOR_MODULES, 1);
    ASSERT_REFUSED_WITH(tally->stack, collector_stack(collector, &in_no_module, 1, 0), "stack");
}

TEST(the_compact_copy_holds_only_what_is_used)
{
    record_one_wait();
    struct capture_header *compact = table_compact();
    struct capture capture = {0};

    assert_null(open_bytes(&capture, compact, compact->file_bytes));
    assert_in_range(compact->file_bytes, 1, 160 << 10);
    assert_int_equal(sum_of(&capture, 1, SUM_WAIT_NS), 100);
    assert_string_equal(&capture.paths[capture.modules[1].path], "/bin/host");
    assert_int_equal(capture.lock_count, 2);
    assert_int_equal(capture.locks[1].address, 0x1000);
    free(compact);
}

TEST(every_operation_has_a_name_of_its_own)
{
    assert_null(operation_name(OP_NONE));
    for (enum operation operation = OP_MALLOC; operation < OP_COUNT; operation++) {
        assert_int_equal(operation_named(operation_name(operation)), operation);
        assert_int_not_equal(operations[operation].flags, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(foreign_newer_and_damaged_headers_are_told_apart),
        TABLE_TEST(a_capture_cut_anywhere_is_refused_as_truncated),
        TABLE_TEST(sections_must_all_be_there_and_inside_the_file),
        TABLE_TEST(a_section_with_an_unknown_tag_is_skipped),
        TABLE_TEST(fields_that_a_later_release_added_are_skipped),
        TABLE_TEST(fields_and_sections_that_an_earlier_release_lacked_are_zero),
        TABLE_TEST(only_version_1_takes_the_mallopt_flag_from_its_remark),
        TABLE_TEST(version_1_keeps_the_count_and_time_of_its_unfinished_waits),
        TABLE_TEST(a_lane_that_counts_for_a_missing_lock_is_refused),
        TABLE_TEST(a_lock_that_is_added_during_a_compact_copy_keeps_its_counts),
        TABLE_TEST(a_damaged_process_is_refused),
        TABLE_TEST(a_damaged_name_is_refused),
        TABLE_TEST(a_damaged_stack_is_refused),
        TABLE_TEST(the_compact_copy_holds_only_what_is_used),
        cmocka_unit_test(every_operation_has_a_name_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
