/* A memo spares a walk exactly when the walk would give the same stack.
 * Sources: base/seccomp.c unwind/walk.c unwind/rule_cache.c base/memory.c arch/stack.S
 * Sources: base/os.c elf/object.c libc/libc.c */
#include "preload/unwind/memo.h"
#include "tests/unit/made_stack.h"

/* A real walk would have to learn its rules again. */
static bool is_remembered(unsigned lane)
{
    forget_rules();
    assert_frames(walk_in(lane, 0), expected_depth, 0);
    return rules_learnt == 0;
}

static void assert_never_remembered(void)
{
    for (unsigned i = 0; i < 3; i++)
        assert_false(is_remembered(LANE));
}

TEST(a_stack_is_walked_once_in_each_lane)
{
    call_with_fp(16);
    call_with_fp(16);
    call_plain(PROGRAM, 8);
    call_with_fp(16);
    for (unsigned lane = 1; lane < COLLECTOR_LANES; lane += COLLECTOR_LANES - 2) {
        assert_false(is_remembered(lane));
        assert_true(is_remembered(lane));
        assert_true(is_remembered(lane));
    }
}

TEST(the_shared_lane_has_no_memos)
{
    assert_false(is_remembered(LANE_SHARED));
    assert_false(is_remembered(LANE_SHARED));
}

TEST(locals_and_an_unused_frame_pointer_may_change)
{
    call_plain(PROGRAM, 8);
    assert_false(is_remembered(LANE));
    *word_at(registers.sp) = 1;
    registers.fp = 1;
    assert_true(is_remembered(LANE));
}

/* Before the first hit, and after it, when the memo has reordered its words. */
TEST(a_change_of_any_word_that_was_read_is_seen)
{
    uintptr_t *words[15];
    unsigned count = 0;

    call_with_fp(0);
    while (count < LENGTH(words)) {
        words[count++] = call_plain(PROGRAM, 8);
        /* Only the second one's two words are read one after the other, and become a pair. */
        for (unsigned i = 0; i < 2; i++) {
            uintptr_t *return_address = call_with_fp(16);
            words[count++] = return_address;
            words[count++] = return_address - 1;
        }
    }
    for (unsigned hits = 0; hits < 3; hits++) {
        for (unsigned i = 0; i < count; i++) {
            unload_a_library();
            for (unsigned walks = 0; walks <= hits; walks++)
                assert_int_equal(is_remembered(LANE), walks > 0);
            uintptr_t before = *words[i];
            *words[i] = 0;
            assert_int_equal(walk_in(LANE, 0)->flags, STACK_TRUNCATED);
            *words[i] = before;
            assert_true(is_remembered(LANE));
        }
    }
}

TEST(a_change_of_any_register_that_was_used_is_seen)
{
    call_plain(PROGRAM, 8);
    call_with_fp(16);
    struct registers before = registers;

    assert_whole_walk();
    registers.fp = 0;
    assert_walk(1, STACK_TRUNCATED);

    /* Enough of each that some fall into the memo's own set. */
    for (unsigned i = 0; i < 32; i++) {
        registers = before;
        assert_whole_walk();
        registers.ip = new_site(PROGRAM, *rule_at(before.ip));
        assert_int_equal(walk_in(LANE, 0)->frames[0], frame_of(registers.ip));
    }
}

TEST(a_memo_is_not_checked_from_another_stack_pointer)
{
    call_plain(PROGRAM, PAGE_BYTES);
    uintptr_t sp = registers.sp;

    for (unsigned i = 1; i < 32; i++) {
        registers.sp = sp;
        assert_whole_walk();
        registers.sp = stack.end - (uintptr_t)i * WORD;
        assert_walk(1, STACK_TRUNCATED);
    }
}

TEST(stacks_that_differ_only_further_out_are_all_remembered)
{
    uintptr_t *outermost = call_plain(PROGRAM, 8);
    uintptr_t callers[MEMO_WAYS];

    for (unsigned i = 0; i < MEMO_WAYS; i++)
        callers[i] = new_site(PROGRAM, (struct rule){.kind = RULE_OUTERMOST});
    for (unsigned i = 0; i < 3 * MEMO_WAYS; i++) {
        *outermost = callers[i % MEMO_WAYS];
        expected[0] = frame_of(*outermost);
        assert_int_equal(is_remembered(LANE), i >= MEMO_WAYS);
    }
}

TEST(a_walk_with_other_flags_is_another_stack)
{
    assert_whole_walk();
    assert_walk(1, STACK_INSIDE);
}

TEST(a_new_table_has_its_own_numbers)
{
    assert_whole_walk();
    table_destroy(NULL);
    table_create(NULL);
    session.restarted = collector;
    assert_false(is_remembered(LANE));
    assert_true(is_remembered(LANE));
}

TEST(an_unload_forgets_memos_and_none_is_made_meanwhile)
{
    assert_whole_walk();
    rule_cache_unload_begin();
    assert_never_remembered();
    rule_cache_unload_end();
    assert_false(is_remembered(LANE));
    assert_true(is_remembered(LANE));
}

/* The lane's next thread may have a shorter stack at the same place. */
TEST(a_memo_is_not_checked_beyond_the_end_of_the_stack)
{
    call_plain(PROGRAM, 2 * PAGE_BYTES);
    assert_whole_walk();
    stack.end -= PAGE_BYTES;
    assert_int_equal(mprotect((void *)stack.end, PAGE_BYTES, PROT_NONE), 0);
    make_own_stack(stack);
    assert_walk(1, STACK_TRUNCATED);
}

TEST(a_walk_that_leaves_the_threads_stack_is_not_remembered)
{
    begin_stack(new_stack(PAGE_BYTES).end);
    call_plain(PROGRAM, 8);
    assert_never_remembered();
    take_signal(stack.end);
    assert_never_remembered();
}

TEST(a_walk_through_generated_code_is_not_remembered)
{
    call_with_fp_at(new_stack(PAGE_BYTES).start + 100, 0);
    assert_never_remembered();
}

TEST(a_walk_of_more_words_than_a_memo_holds_is_not_remembered)
{
    settings.depth = DEPTH_MAX;
    for (unsigned words = 1; words < MEMO_READS + 8; words++) {
        call_plain(PROGRAM, 8);
        assert_false(is_remembered(LANE));
        assert_int_equal(is_remembered(LANE), words < MEMO_READS - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STACK_TEST(a_stack_is_walked_once_in_each_lane),
        STACK_TEST(the_shared_lane_has_no_memos),
        STACK_TEST(locals_and_an_unused_frame_pointer_may_change),
        STACK_TEST(a_change_of_any_word_that_was_read_is_seen),
        STACK_TEST(a_change_of_any_register_that_was_used_is_seen),
        STACK_TEST(a_memo_is_not_checked_from_another_stack_pointer),
        STACK_TEST(stacks_that_differ_only_further_out_are_all_remembered),
        STACK_TEST(a_walk_with_other_flags_is_another_stack),
        STACK_TEST(a_new_table_has_its_own_numbers),
        STACK_TEST(an_unload_forgets_memos_and_none_is_made_meanwhile),
        STACK_TEST(a_memo_is_not_checked_beyond_the_end_of_the_stack),
        STACK_TEST(a_walk_that_leaves_the_threads_stack_is_not_remembered),
        STACK_TEST(a_walk_through_generated_code_is_not_remembered),
        STACK_TEST(a_walk_of_more_words_than_a_memo_holds_is_not_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
