#include "collector/internal.h"
#include "collector/locks.h"
#include "tests/unit/table.h"

static struct capture_tally *record_one_wait(void)
{
    collector_module(collector, "/bin/host", NULL, 0, MODULE_PROGRAM);
    lock_add(collector, 0x1000);
    add_wait(1, 1, 3, 100);
    return &table->tallies[OVERFLOW_TALLIES];
}

static void assert_refused(const void *bytes, size_t size, const char *phrase)
{
    struct capture capture;
    const char *problem = capture_open(&capture, bytes, size);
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
        ASSERT_REFUSED_WITH(section->tag, 1000, "sections");
        ASSERT_REFUSED_WITH(section->item_bytes, 0, "sections");
        ASSERT_REFUSED_WITH(section->offset, section->offset + 8, "sections");
        ASSERT_REFUSED_WITH(section->offset, sizeof *table + 64, "sections");
        ASSERT_REFUSED_WITH(section->items, UINT64_C(1) << 61, "sections");
    }
}

TEST(a_section_with_an_unknown_tag_is_skipped)
{
    record_one_wait();
    /* The header's padding has room for one more entry. */
    struct capture_section extra = {.tag = 77, .item_bytes = 5, .offset = 3, .items = UINT64_MAX};
    memcpy((char *)table + offsetof(struct capture_header, sections) +
               sizeof table->header.sections,
           &extra, sizeof extra);
    table->header.section_count++;

    struct capture capture = table_open();
    assert_int_equal(sum_of(&capture, 1, SUM_WAIT_NS), 100);
}

TEST(a_damaged_process_is_refused)
{
    struct capture_process *process = &table->process;
    ASSERT_REFUSED_WITH(process->pid, 0, "process");
    ASSERT_REFUSED_WITH(process->depth, 0, "process");
    ASSERT_REFUSED_WITH(process->command_bytes, sizeof process->command + 1, "process");
    ASSERT_REFUSED_WITH(process->allocator.coverage, COVERAGE_FULL + 1, "process");
    ASSERT_REFUSED_WITH(process->allocator.class_slack, 16, "process");
    ASSERT_REFUSED_UNENDED(process->host, "process");
    ASSERT_REFUSED_UNENDED(process->remarks, "process");
    ASSERT_REFUSED_UNENDED(process->allocator.name, "process");
    ASSERT_REFUSED_UNENDED(process->allocator.version, "process");
    ASSERT_REFUSED_UNENDED(process->allocator.note, "process");
    process->command_bytes = sizeof process->command;
    ASSERT_REFUSED_UNENDED(process->command, "process");
    process->ending = ENDING_EXEC + 1;
    assert_refused(table, sizeof *table, "process");
}

TEST(a_damaged_name_is_refused)
{
    record_one_wait();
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
    struct capture capture;

    assert_null(capture_open(&capture, compact, compact->file_bytes));
    assert_in_range(compact->file_bytes, 1, 128 << 10);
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
        assert_non_null(operation_name(operation));
        for (enum operation earlier = OP_MALLOC; earlier < operation; earlier++)
            assert_string_not_equal(operation_name(earlier), operation_name(operation));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(foreign_newer_and_damaged_headers_are_told_apart),
        TABLE_TEST(a_capture_cut_anywhere_is_refused_as_truncated),
        TABLE_TEST(sections_must_all_be_there_and_inside_the_file),
        TABLE_TEST(a_section_with_an_unknown_tag_is_skipped),
        TABLE_TEST(a_damaged_process_is_refused),
        TABLE_TEST(a_damaged_name_is_refused),
        TABLE_TEST(a_damaged_stack_is_refused),
        TABLE_TEST(the_compact_copy_holds_only_what_is_used),
        cmocka_unit_test(every_operation_has_a_name_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
