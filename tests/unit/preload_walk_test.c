/* The walker finds every caller by every kind of rule, and stops safely at junk.
 * Sources: base/seccomp.c unwind/walk.c unwind/rule_cache.c base/memory.c arch/stack.S
 * Sources: base/os.c elf/object.c libc/libc.c */
#include "tests/unit/made_stack.h"

enum {
    KINDS = 6,
    JUNK = 0xdead0001,
};

static void call_of_kind(unsigned kind)
{
    if (kind == 0)
        call_plain(PROGRAM, 40);
    else if (kind == 1)
        call_reusing_fp(JUNK);
    else if (kind == 2)
        call_with_fp(48);
    else if (kind == 3) {
        if (!CHAIN_GIVES_SP)
            call_with_fp(0);
        call_without_unwind_entry(16);
    } else if (kind == 4)
        call_realigning();
    else
        take_signal(registers.sp - 128);
}

TEST(every_kind_of_frame_may_call_every_other)
{
    for (unsigned kinds = 0; kinds < KINDS * KINDS * KINDS; kinds++) {
        begin_stack(stack.end);
        call_of_kind(kinds % KINDS);
        call_of_kind(kinds / KINDS % KINDS);
        call_of_kind(kinds / KINDS / KINDS);
        assert_whole_walk();
    }
}

TEST(a_fibres_stack_is_walked_although_its_end_is_unknown)
{
    begin_stack(new_stack(STACK_BYTES).end);
    for (unsigned kind = 0; kind < KINDS; kind++) {
        call_of_kind(kind);
        call_plain(PROGRAM, PAGE_BYTES);
    }
    assert_whole_walk();
}

TEST(a_handler_on_another_stack_leads_back_whether_that_is_above_or_below)
{
    struct range stacks[] = {stack, new_stack(STACK_BYTES)};

    for (unsigned i = 0; i < 2; i++) {
        make_own_stack(stacks[i]);
        begin_stack(stacks[i].end);
        call_with_fp(32);
        take_signal(stacks[!i].end);
        call_plain(PROGRAM, 8);
        assert_whole_walk();
    }
}

TEST(generated_code_is_passed_by_its_frame_pointer)
{
    call_with_fp_at(new_stack(PAGE_BYTES).start + 100, 32);
    call_plain(PROGRAM, 8);
    assert_whole_walk();
}

#ifdef __x86_64__
TEST(pythons_trampolines_are_passed_wherever_they_lie_in_their_mapping)
{
    static const uint8_t code[sizeof ARCH_TRAMPOLINE - 1] = ARCH_TRAMPOLINE;
    const size_t offsets[] = {0, 17, 34, 51, PAGE_BYTES - sizeof code};
    uint8_t *page = (uint8_t *)new_stack(PAGE_BYTES).start;

    for (size_t i = 0; i < LENGTH(offsets); i++) {
        memcpy(page + offsets[i], code, sizeof code);
        call_reusing_fp(JUNK);
        push(registers.ip);
        push(JUNK);
        arrive_at((uintptr_t)page + offsets[i] + ARCH_TRAMPOLINE_RETURN_OFFSET);
    }
    call_plain(PROGRAM, 8);
    assert_whole_walk();
}
#endif

TEST(generated_code_at_the_edges_of_its_mapping_is_not_read_beyond_them)
{
    struct range page = new_stack(PAGE_BYTES);

    call_with_fp_at(page.start + 2, 32);
    call_with_fp_at(page.end, 32);
    call_plain(PROGRAM, 8);
    assert_whole_walk();
}

#ifdef __aarch64__
/* The caller's stack pointer is unknown there, so its rule could lead to a stale return address. */
TEST(a_chain_ends_at_a_caller_that_keeps_no_frame_pointer)
{
    call_plain(PROGRAM, 8);
    call_without_unwind_entry(16);
    assert_walk(2, STACK_TRUNCATED);
}
#endif

TEST(a_frame_pointer_of_zero_ends_a_chain)
{
    rule_at(registers.ip)->kind = RULE_CHAIN;
    call_without_unwind_entry(0);
    assert_whole_walk();
}

TEST(a_frame_without_a_usable_rule_is_the_last)
{
    call_plain(PROGRAM, 8);
    rule_at(registers.ip)->kind = RULE_UNKNOWN;
    call_plain(PROGRAM, 8);
    assert_walk(2, STACK_TRUNCATED);
}

TEST(our_own_frames_are_hidden_and_take_none_of_the_depth)
{
    settings.depth = 2;
    call_plain(HEAPJAM, 8);
    call_plain(PROGRAM, 8);
    call_plain(HEAPJAM, 8);
    assert_walk(2, 0);
}

TEST(a_stack_is_truncated_only_when_it_exceeds_the_depth)
{
    const unsigned depths[] = {1, 64, DEPTH_MAX};

    for (unsigned i = 0; i < LENGTH(depths); i++) {
        settings.depth = depths[i];
        begin_stack(stack.end);
        while (expected_depth < depths[i])
            call_with_fp(0);
        assert_walk(depths[i], 0);
        call_with_fp(0);
        assert_walk(depths[i], STACK_TRUNCATED);
    }
}

TEST(a_walk_from_inside_the_allocator_has_room_for_its_frames)
{
    settings.depth = DEPTH_MAX;
    while (expected_depth <= CAPTURE_DEPTH_MAX)
        call_plain(PROGRAM, 8);
    assert_walk(CAPTURE_DEPTH_MAX, STACK_INSIDE | STACK_TRUNCATED);
}

TEST(a_junk_return_address_ends_the_walk_and_is_no_frame)
{
    uintptr_t outermost = registers.ip;
    uintptr_t *return_address = call_plain(PROGRAM, 8);
    const uintptr_t junk[] = {
        0,
        PAGE_BYTES - 1,
        PROGRAM * MODULE_BYTES + CODE_BYTES + 100, /* data */
        stack.start - 100,                         /* unreadable */
        UINT64_C(1) << ADDRESS_BITS,
        outermost | TAG_PERMANENT, /* a key of the rule cache */
        UINTPTR_MAX,
    };

    assert_whole_walk();
    for (unsigned i = 0; i < LENGTH(junk); i++) {
        *return_address = junk[i];
        assert_walk(1, STACK_TRUNCATED);
    }
}

static void assert_junk_frame_pointers_end_the_walk(void)
{
    /* A plausible frame below the stack pointer, as an earlier call leaves one. */
    uintptr_t below = registers.sp - 4 * (uintptr_t)WORD;
    word_at(below)[-1] = below + 2 * (uintptr_t)WORD;
    word_at(below)[1] = registers.ip;
    const uintptr_t junk[] = {1,
                              JUNK,
                              below,
                              stack.start - 64,
                              stack.end,
                              stack.end - 8,
                              stack.end - 9,
                              stack.end + 64,
                              UINTPTR_MAX,
                              UINTPTR_MAX - 15};

    for (unsigned i = 0; i < LENGTH(junk); i++) {
        registers.fp = junk[i];
        assert_walk(1, STACK_TRUNCATED);
    }
}

TEST(a_junk_frame_pointer_ends_the_walk)
{
    for (unsigned is_own = 0; is_own < 2; is_own++) {
        make_own_stack(is_own ? stack : new_stack(PAGE_BYTES));
        for (unsigned kind = 2; kind <= 4; kind++) {
            begin_stack(stack.end);
            call_of_kind(kind);
            assert_junk_frame_pointers_end_the_walk();
        }
    }
}

TEST(a_word_that_straddles_the_end_of_a_fibres_stack_is_not_read)
{
    make_own_stack(new_stack(PAGE_BYTES));
    call_with_fp(16);
    call_plain(PROGRAM, 8);
    registers.fp = stack.end - WORD - 4;
    assert_walk(2, STACK_TRUNCATED);
}

TEST(a_rule_that_does_not_move_up_the_stack_ends_the_walk)
{
    call_plain(PROGRAM, 8);
    rule_at(registers.ip)->sp_offset = 0;
    word_at(registers.sp)[-1] = registers.ip;
    assert_walk(1, STACK_TRUNCATED);
}

TEST(a_chain_that_points_to_itself_ends)
{
    call_without_unwind_entry(0);
    call_without_unwind_entry(0);
    *word_at(registers.fp) = registers.fp;
    assert_walk(2, STACK_TRUNCATED);
}

TEST(a_chain_may_take_a_long_step_only_on_the_threads_own_stack)
{
    call_without_unwind_entry(STACK_BYTES / 2);
    assert_whole_walk();
    make_own_stack(new_stack(PAGE_BYTES));
    assert_walk(1, STACK_TRUNCATED);
}

TEST(a_loop_of_hidden_signal_frames_ends)
{
    registers.ip = new_site(HEAPJAM, (struct rule){.kind = RULE_SIGNAL});
    push(registers.ip - 1);
    push(registers.sp - WORD);
    assert_walk(0, STACK_TRUNCATED);
}

static uintptr_t random_word(unsigned short seed[3], const uintptr_t *sites, unsigned count)
{
    unsigned kind = random_below(seed, 8);
    if (kind < 4)
        return sites[random_below(seed, count)];
    /* Never an address between, which might be in a sanitizer's own memory. */
    if (kind == 4)
        return (uintptr_t)random_below(seed, 1 << 16) << (random_below(seed, 2) ? 48 : 0);
    uintptr_t near_stack = stack.start - 64 + random_below(seed, PAGE_BYTES + 128);
    return kind == 5 ? near_stack : near_stack - near_stack % WORD;
}

TEST(random_stacks_never_fault_and_a_memo_never_changes_the_answer)
{
    unsigned short seed[3] = {1};
    uintptr_t sites[64];

    stack = new_stack(PAGE_BYTES);
    make_own_stack(stack);
    for (unsigned i = 0; i < LENGTH(sites); i++) {
        struct rule rule = {.kind = (uint8_t)(i % 2 ? RULE_FROM_SP : i / 2 % (RULE_NOT_CODE + 1)),
                            .sp_offset = WORD * ((int32_t)random_below(seed, 12) - 2),
                            .fp_offset = WORD * ((int32_t)random_below(seed, 6) - 4)};
        sites[i] = new_site(i % 7 ? PROGRAM : HEAPJAM, rule);
    }
    for (unsigned round = 0; round < 1000; round++) {
        registers.ip = sites[random_below(seed, LENGTH(sites))];
        registers.sp = stack.end - WORD * (uintptr_t)(1 + random_below(seed, 128));
        for (unsigned change = 0; change < 20; change++) {
            uintptr_t at = stack.end - WORD * (uintptr_t)(1 + random_below(seed, 128));
            *(change % 4 ? word_at(at) : &registers.fp) = random_word(seed, sites, LENGTH(sites));
            assert_ptr_equal(walk_in(LANE, 0), walk_in(LANE_SHARED, 0));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STACK_TEST(every_kind_of_frame_may_call_every_other),
        STACK_TEST(a_fibres_stack_is_walked_although_its_end_is_unknown),
        STACK_TEST(a_handler_on_another_stack_leads_back_whether_that_is_above_or_below),
        STACK_TEST(generated_code_is_passed_by_its_frame_pointer),
#ifdef __x86_64__
        STACK_TEST(pythons_trampolines_are_passed_wherever_they_lie_in_their_mapping),
#else
        STACK_TEST(a_chain_ends_at_a_caller_that_keeps_no_frame_pointer),
#endif
        STACK_TEST(generated_code_at_the_edges_of_its_mapping_is_not_read_beyond_them),
        STACK_TEST(a_frame_pointer_of_zero_ends_a_chain),
        STACK_TEST(a_frame_without_a_usable_rule_is_the_last),
        STACK_TEST(our_own_frames_are_hidden_and_take_none_of_the_depth),
        STACK_TEST(a_stack_is_truncated_only_when_it_exceeds_the_depth),
        STACK_TEST(a_walk_from_inside_the_allocator_has_room_for_its_frames),
        STACK_TEST(a_junk_return_address_ends_the_walk_and_is_no_frame),
        STACK_TEST(a_junk_frame_pointer_ends_the_walk),
        STACK_TEST(a_word_that_straddles_the_end_of_a_fibres_stack_is_not_read),
        STACK_TEST(a_rule_that_does_not_move_up_the_stack_ends_the_walk),
        STACK_TEST(a_chain_that_points_to_itself_ends),
        STACK_TEST(a_chain_may_take_a_long_step_only_on_the_threads_own_stack),
        STACK_TEST(a_loop_of_hidden_signal_frames_ends),
        STACK_TEST(random_stacks_never_fault_and_a_memo_never_changes_the_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
