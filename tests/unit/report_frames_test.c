#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "tests/unit/unit.h"

#define RUST_SYMBOL "_ZN1a1b17h0123456789abcdefE"

static const struct frame *frame_of(const char *function, const char *symbol, const char *file)
{
    return intern_frame(&(struct frame){.function = intern_string(function),
                                        .symbol = intern_string(symbol),
                                        .file = intern_string(file),
                                        .module = intern_module(intern_string("/bin/shop"), NULL)});
}

static void assert_kinds(const char *const *names, const char *symbol, enum frame_kind kind)
{
    for (; *names; names++)
        if (frame_kind(frame_of(*names, symbol, NULL)) != kind)
            fail_msg("%s is not of kind %d", *names, kind);
}

TEST(library_code_in_the_program_is_known_by_name)
{
    assert_kinds((const char *[]){"void std::vector<shop::Item>::_M_realloc_insert<int>(int&&)",
                                  "std::__1::basic_string<char>::append(char const*)",
                                  "operator new(unsigned long)", "xmalloc", "xstrdup", "xfree",
                                  "g_malloc0_n", "g_try_malloc", "CRYPTO_zalloc", "ruby_xcalloc",
                                  "__strdup", "_start", NULL},
                 NULL, FRAME_LIBRARY);
    assert_kinds((const char *[]){"alloc::raw_vec::finish_grow", "core::ptr::drop_in_place<a::B>",
                                  "hashbrown::raw::RawTable<T,A>::reserve_rehash", "<[u8]>::to_vec",
                                  "<T as alloc::string::ToString>::to_string", "__rust_alloc",
                                  NULL},
                 RUST_SYMBOL, FRAME_LIBRARY);
}

static enum frame_kind kind_of_generated(const char *function, const char *file)
{
    return frame_kind(intern_frame(&(struct frame){.function = intern_string(function),
                                                   .symbol = intern_string("as in the map"),
                                                   .file = intern_string(file)}));
}

TEST(a_runtimes_standard_library_is_not_the_programs_code)
{
    assert_int_equal(kind_of_generated("java.util.zip.Inflater.end()", NULL), FRAME_LIBRARY);
    assert_int_equal(kind_of_generated("readFileSync", "node:fs"), FRAME_LIBRARY);
    assert_int_equal(kind_of_generated("compress", "/usr/lib/python3.12/gzip.py"), FRAME_LIBRARY);
    assert_int_equal(kind_of_generated("javashop.Cart.add()", NULL), FRAME_GENERATED);
    assert_int_equal(kind_of_generated("sun.rise", "/srv/shop.js"), FRAME_GENERATED);
    assert_int_equal(kind_of_generated("add", "/venv/lib/python3.12/site-packages/shop/cart.py"),
                     FRAME_GENERATED);
}

TEST(the_programs_code_is_not_taken_for_a_library)
{
    assert_kinds((const char *[]){"std::vector<int> shop::list<int>()", "core::Engine::run()",
                                  "shop::Item::operator new(unsigned long)", "list_free",
                                  "wait_in_malloc", "stdin_read", "_", NULL},
                 NULL, FRAME_NATIVE);
    assert_kinds((const char *[]){"<shop::Cart as core::clone::Clone>::clone", "<shop::Cart>::add",
                                  "<alloc::vec::Vec<u8> as shop::Encode>::encode", NULL},
                 RUST_SYMBOL, FRAME_NATIVE);
}

static struct stack *stack_of(const char *inner, const char *outer, uint64_t count)
{
    struct stack *stack = stack_new(STACK_WAITER, intern_string("malloc"));
    stack->count = stack->wait_ns = count;
    g_ptr_array_add(stack->frames, (void *)frame_of(inner, NULL, NULL));
    g_ptr_array_add(stack->frames, (void *)frame_of(outer, NULL, NULL));
    return stack;
}

TEST(a_script_comes_before_its_interpreter)
{
    struct stack *stack = stack_of("xmalloc", "interpret", 1);
    const struct frame *script = intern_frame(&(struct frame){.function = intern_string("load")});
    const char *stub = intern_string("Interpreter");
    guint index;

    assert_string_equal(stack_first_program_frame(stack, NULL)->label, "interpret");
    g_ptr_array_add(stack->frames,
                    (void *)intern_frame(&(struct frame){.function = stub, .symbol = stub}));
    g_ptr_array_add(stack->frames, (void *)script);
    g_ptr_array_add(stack->frames, (void *)frame_of("main", NULL, NULL));
    assert_ptr_equal(stack_first_program_frame(stack, &index), script);
    assert_null(stack_next_program_frame(stack, &index));
    stack_free(stack);
}

TEST(call_sites_add_up_the_stacks_of_one_line)
{
    struct report *report = report_new();
    g_ptr_array_add(report->stacks[STACK_WAITER], stack_of("single", "main", 20));
    for (unsigned i = 0; i < 8; i++)
        g_ptr_array_add(report->stacks[STACK_WAITER],
                        stack_of(intern_printf("std::f%u", i), "spread", 10));
    report->totals.count = 100;

    g_autoptr(GArray) sites = report_call_sites(report, STACK_WAITER);
    const struct call_site *first = &g_array_index(sites, struct call_site, 0);
    assert_int_equal(sites->len, 2);
    assert_string_equal(first->frame->label, "spread");
    assert_int_equal(first->waits.count, 80);
    assert_int_equal(first->stacks, 8);
    assert_true(call_sites_say_more(report, STACK_WAITER, sites));
    ((struct stack *)report->stacks[STACK_WAITER]->pdata[0])->count = 30;
    assert_false(call_sites_say_more(report, STACK_WAITER, sites));
    report_free(report);
}

/* Each name is one thread with one wait. */
static void assert_pools(const char *names, const char *expected)
{
    struct report *report = report_new();
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    g_autoptr(GString) text = g_string_new(NULL);

    for (char **name = list; *name; name++)
        g_array_append_vals(report->threads,
                            &(struct thread_group){intern_string(*name), NULL, 1, 1, 1}, 1);
    g_autoptr(GArray) pools = report_thread_pools(report);
    for (guint i = 0; i < pools->len; i++) {
        const struct thread_group *pool = &g_array_index(pools, struct thread_group, i);
        assert_int_equal(pool->count, pool->threads);
        g_string_append_printf(text, "%s%s=%u", i ? " " : "", pool->name, pool->threads);
    }
    assert_string_equal(text->str, expected);
    report_free(report);
}

TEST(threads_that_differ_in_a_number_are_a_pool)
{
    assert_pools("main http-worker-0 http-worker-7 http-worker-10", "http-worker-*=3 main=1");
    assert_pools("worker12 worker3 python3 worker", "worker*=2 python3=1 worker=1");
    assert_pools("pool-1-thread-3 pool-1-thread-4 pool-2-thread-3",
                 "pool-1-thread-*=2 pool-2-thread-3=1");
    assert_pools("worker-10-consu worker-9-consum", "worker-*-consum=2");
    assert_pools("pool-10-thread- pool-11-thread-", "pool-10-thread-=1 pool-11-thread-=1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(library_code_in_the_program_is_known_by_name),
        cmocka_unit_test(a_runtimes_standard_library_is_not_the_programs_code),
        cmocka_unit_test(the_programs_code_is_not_taken_for_a_library),
        cmocka_unit_test(a_script_comes_before_its_interpreter),
        cmocka_unit_test(call_sites_add_up_the_stacks_of_one_line),
        cmocka_unit_test(threads_that_differ_in_a_number_are_a_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
