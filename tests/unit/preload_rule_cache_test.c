/* The rule cache asks libunwind once an address, and never gives another address's rule.
 * Sources: base/seccomp.c unwind/walk.c unwind/rule_cache.c base/memory.c arch/stack.S
 * Sources: base/os.c elf/object.c libc/libc.c */
#include <errno.h>
#include <semaphore.h>
#include <signal.h>

#include "tests/unit/made_stack.h"

/* Walks without a memo, and returns the number of rules that had to be learnt. */
static unsigned learnt_by_walk(void)
{
    rules_learnt = 0;
    assert_frames(walk_in(LANE_SHARED, 0), expected_depth, 0);
    return rules_learnt;
}

/* This has to be the first test, since libunwind can't be unloaded. */
TEST(what_was_guessed_before_libunwind_was_loaded_is_not_kept)
{
    call_plain(PROGRAM, 8);
    registers.fp = 1;
    assert_walk(1, STACK_TRUNCATED);
    rule_cache_load_libunwind(0);
    assert_whole_walk();
}

TEST(a_rule_is_learnt_once)
{
    call_plain(PROGRAM, 8);
    call_plain(PLUGIN, 8);
    assert_int_equal(learnt_by_walk(), 3);
    assert_int_equal(learnt_by_walk(), 0);
}

TEST(an_unload_forgets_only_libraries_that_can_be_unloaded)
{
    call_plain(PLUGIN, 8);
    assert_whole_walk();
    rule_cache_unload_begin();
    assert_int_equal(learnt_by_walk(), 1);
    assert_int_equal(learnt_by_walk(), 1);
    rule_cache_unload_end();
    assert_int_equal(learnt_by_walk(), 1);
    assert_int_equal(learnt_by_walk(), 0);
}

/* With another index in the capture, and a larger frame. */
static void replace_plugin(void)
{
    load_module(PLUGIN, modules[PLUGIN].object.bias, modules[PLUGIN].index + 10);
    expected[expected_depth - 1] = frame_of(registers.ip);
    rule_at(registers.ip)->sp_offset += WORD;
    registers.sp -= WORD;
}

TEST(another_library_at_the_same_address_has_its_own_rules)
{
    call_plain(PLUGIN, 8);
    assert_whole_walk();
    unload_a_library();
    replace_plugin();
    assert_whole_walk();
}

TEST(an_old_rule_stays_forgotten_when_the_epochs_wrap_around)
{
    call_plain(PLUGIN, 8);
    assert_whole_walk();
    for (uint64_t i = 0; i < TAG_EPOCHS; i++)
        unload_a_library();
    replace_plugin();
    assert_whole_walk();
}

TEST(a_library_that_replaces_generated_code_is_noticed_without_an_unload)
{
    uintptr_t place = new_stack(PAGE_BYTES).start;

    call_with_fp_at(place + 100, 0);
    assert_whole_walk();
    load_module(PLUGIN, place, PLUGIN);
    rules[PLUGIN][99] = (struct rule){.kind = RULE_CHAIN};
    expected[1] = frame_make(PLUGIN, 99);
    assert_whole_walk();
}

TEST(a_new_table_has_its_own_module_numbers)
{
    assert_int_equal(learnt_by_walk(), 1);
    session.restarted = collector;
    assert_int_equal(learnt_by_walk(), 1);
    assert_int_equal(learnt_by_walk(), 0);
}

TEST(a_module_that_found_no_room_gives_absolute_addresses)
{
    modules[PROGRAM].index = 0;
    expected[0] = registers.ip - 1;
    assert_whole_walk();
}

static void spoil_errno_and_check_signals(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGUSR1))
        abort(); /* cmocka can't jump out of the cache's own stack. */
    errno = ENOENT;
}

TEST(learning_blocks_signals_and_leaves_the_mask_and_errno_as_they_were)
{
    sigset_t blocked;

    while_learning = spoil_errno_and_check_signals;
    errno = EDOM;
    assert_int_equal(learnt_by_walk(), 1);
    assert_int_equal(errno, EDOM);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGUSR1));
}

static sem_t is_learning, may_finish;

static void stall(void)
{
    sem_post(&is_learning);
    sem_wait(&may_finish);
}

static void *learn_one(void *ip)
{
    rule_cache_add(collector, rule_cache_tags(collector), (uintptr_t)ip, &(struct site){0});
    return NULL;
}

TEST(a_thread_stuck_in_libunwind_cuts_other_walks_short_only_meanwhile)
{
    pthread_t thread;

    sem_init(&is_learning, 0, 0);
    sem_init(&may_finish, 0, 0);
    while_learning = stall;
    assert_int_equal(pthread_create(&thread, NULL, learn_one, (void *)registers.ip), 0);
    sem_wait(&is_learning);
    const struct capture_stack *meanwhile = walk_in(LANE, 0);
    sem_post(&may_finish);
    pthread_join(thread, NULL);

    assert_frames(meanwhile, 0, STACK_TRUNCATED);
    assert_whole_walk();
}

static pthread_barrier_t crowd_is_there;

static void *join_crowd(void *unused)
{
    pthread_barrier_wait(&crowd_is_there);
    return unused;
}

static void lose_the_cpu(void)
{
    sem_post(&is_learning);
    nanosleep(&(struct timespec){.tv_nsec = 200 * MILLISECOND}, NULL);
}

TEST(in_a_crowd_a_walk_outwaits_a_learner_that_queues_for_a_cpu)
{
    pthread_t crowd[1000], learner;

    sem_init(&is_learning, 0, 0);
    pthread_barrier_init(&crowd_is_there, NULL, LENGTH(crowd) + 1);
    for (size_t i = 0; i < LENGTH(crowd); i++)
        assert_int_equal(pthread_create(&crowd[i], NULL, join_crowd, NULL), 0);
    while_learning = lose_the_cpu;
    assert_int_equal(pthread_create(&learner, NULL, learn_one, (void *)registers.ip), 0);
    sem_wait(&is_learning);
    const struct capture_stack *meanwhile = walk_in(LANE, 0);
    pthread_join(learner, NULL);
    join_crowd(NULL);
    for (size_t i = 0; i < LENGTH(crowd); i++)
        pthread_join(crowd[i], NULL);

    assert_frames(meanwhile, expected_depth, 0);
}

/* More addresses than one slot has ways. Each has a rule of its own. */
static uintptr_t colliding[3 * RULE_WAYS];
static _Atomic unsigned wrong_answers;

static void make_colliding_sites(void)
{
    for (unsigned count = 0; count < LENGTH(colliding);) {
        uintptr_t ip = new_site(PROGRAM, (struct rule){.sp_offset = (int32_t)count});
        /* The last slot, whose ways lie beyond all others. */
        if (hash_slot(ip, RULE_SLOT_BITS) == (1 << RULE_SLOT_BITS) - 1)
            colliding[count++] = ip;
    }
}

static void look_up(unsigned index, bool may_learn)
{
    struct rule_tags tags = rule_cache_tags(collector);
    uintptr_t ip = colliding[index];
    struct site site;

    if (rule_cache_find(tags, ip, &site) ||
        (may_learn && rule_cache_add(collector, tags, ip, &site)))
        wrong_answers += site.frame != frame_of(ip) || site.rule.sp_offset != (int32_t)index;
}

TEST(a_slot_keeps_as_many_rules_as_it_has_ways)
{
    make_colliding_sites();
    for (unsigned i = 0; i < 2 * RULE_WAYS; i++)
        look_up(i % RULE_WAYS, true);
    assert_int_equal(rules_learnt, RULE_WAYS);
    for (unsigned i = 0; i < 2 * LENGTH(colliding); i++)
        look_up(i % LENGTH(colliding), true);
    assert_int_equal(wrong_answers, 0);
}

/* Half of the threads keep evicting, while the others read. */
static void *look_up_at_random(void *number)
{
    static _Atomic unsigned writers = TEST_THREADS / 2;
    unsigned short seed[3] = {(unsigned short)*(unsigned *)number};

    if (seed[0] < TEST_THREADS / 2) {
        for (unsigned i = 0; i < 100000; i++)
            look_up(random_below(seed, LENGTH(colliding)), true);
        writers--;
    }
    for (unsigned i = 0; writers; i++)
        look_up(i % LENGTH(colliding), false);
    return NULL;
}

TEST(a_reader_never_sees_half_of_an_entry_that_is_being_replaced)
{
    make_colliding_sites();
    run_on_threads(look_up_at_random);
    assert_int_equal(wrong_answers, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_was_guessed_before_libunwind_was_loaded_is_not_kept,
                                        reset_without_libunwind, table_destroy),
        STACK_TEST(a_rule_is_learnt_once),
        STACK_TEST(an_unload_forgets_only_libraries_that_can_be_unloaded),
        STACK_TEST(another_library_at_the_same_address_has_its_own_rules),
        STACK_TEST(an_old_rule_stays_forgotten_when_the_epochs_wrap_around),
        STACK_TEST(a_library_that_replaces_generated_code_is_noticed_without_an_unload),
        STACK_TEST(a_new_table_has_its_own_module_numbers),
        STACK_TEST(a_module_that_found_no_room_gives_absolute_addresses),
        STACK_TEST(learning_blocks_signals_and_leaves_the_mask_and_errno_as_they_were),
        STACK_TEST(a_thread_stuck_in_libunwind_cuts_other_walks_short_only_meanwhile),
        STACK_TEST(in_a_crowd_a_walk_outwaits_a_learner_that_queues_for_a_cpu),
        STACK_TEST(a_slot_keeps_as_many_rules_as_it_has_ways),
        STACK_TEST(a_reader_never_sees_half_of_an_entry_that_is_being_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
