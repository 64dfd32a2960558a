/* Only the thread's own stack is trusted, and only where it was found readable.
 * Sources: base/seccomp.c unwind/walk.c base/os.c elf/object.c libc/libc.c */
#include "preload/base/os.h"
#include "preload/libc/libc.h"
#include "preload/unwind/memo.h"
#include "tests/unit/table.h"

enum {
    FAR_BYTES = 32 << 20,
    STACK_BYTES = 4 << 20, /* TSan needs much */
};

static struct range memory;

static uintptr_t page_from_top(unsigned pages)
{
    return memory.end - (uintptr_t)pages * PAGE_BYTES;
}

/* As after a thread's first walk, with all of its stack still to be verified. */
static void begin_on_made_stack(void)
{
    uintptr_t start = (uintptr_t)zeroed(FAR_BYTES);
    memory = (struct range){start, start + FAR_BYTES};
    stack_bounds = (struct stack_bounds){.verified = {memory.end, memory.end}};
}

TEST(the_main_stack_ends_above_every_frame)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);

    stack_bounds = (struct stack_bounds){0};
    loader = (struct loader){.debug = &_r_debug, .relocates_dynamic = true};
    libc_start();
    uintptr_t limit = bounds_limit(sp);
    assert_true(limit > sp);
    assert_true(os_is_readable(limit - sizeof limit));
}

static void *find_limit(__attribute__((unused)) void *unused)
{
    return (void *)bounds_limit((uintptr_t)__builtin_frame_address(0));
}

TEST(another_threads_stack_ends_within_its_memory)
{
    char *stack = zeroed(STACK_BYTES);
    pthread_attr_t attributes;
    pthread_t thread;
    void *limit;

    loader = (struct loader){.debug = &_r_debug, .relocates_dynamic = true};
    libc_start();
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    assert_int_equal(pthread_create(&thread, &attributes, find_limit, NULL), 0);
    pthread_join(thread, &limit);
    pthread_attr_destroy(&attributes);
    assert_in_range((uintptr_t)limit, (uintptr_t)stack + STACK_BYTES / 2,
                    (uintptr_t)stack + STACK_BYTES);
}

TEST(the_verified_part_grows_with_the_stack)
{
    begin_on_made_stack();
    assert_int_equal(bounds_limit(page_from_top(1) + 8), memory.end);
    assert_int_equal(bounds_limit(page_from_top(9) + 8), memory.end);
    assert_int_equal(bounds_limit(page_from_top(2)), memory.end);
    assert_int_equal(stack_bounds.verified.start, page_from_top(9));
}

TEST(a_stack_above_the_threads_own_or_far_below_is_not_trusted)
{
    begin_on_made_stack();
    assert_int_equal(bounds_limit(page_from_top(1)), memory.end);
    assert_int_equal(bounds_limit(memory.end), 0);
    assert_int_equal(bounds_limit(memory.end + PAGE_BYTES), 0);
    assert_int_equal(bounds_limit(memory.start), 0);
}

TEST(a_stack_beyond_an_unreadable_page_is_never_trusted)
{
    /* The page just above the stack pointer's, one between, and the last. */
    const unsigned holes[] = {4, 3, 1};

    for (unsigned i = 0; i < LENGTH(holes); i++) {
        begin_on_made_stack();
        void *hole = (void *)page_from_top(holes[i]);
        assert_int_equal(mprotect(hole, PAGE_BYTES, PROT_NONE), 0);
        assert_int_equal(bounds_limit(page_from_top(5) + 8), 0);
        assert_int_equal(mprotect(hole, PAGE_BYTES, PROT_READ), 0);
        assert_int_equal(bounds_limit(page_from_top(5) + 8), 0);
        assert_int_equal(bounds_limit(page_from_top(1) + 8), memory.end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_stack_ends_above_every_frame),
        cmocka_unit_test(another_threads_stack_ends_within_its_memory),
        cmocka_unit_test(the_verified_part_grows_with_the_stack),
        cmocka_unit_test(a_stack_above_the_threads_own_or_far_below_is_not_trusted),
        cmocka_unit_test(a_stack_beyond_an_unreadable_page_is_never_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
