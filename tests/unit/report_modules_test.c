/* Frames in modules that an ordinary host can't be made to show. */
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <elfutils/libdwelf.h>

#include "tests/unit/made_capture.h"

#define VDSO "linux-vdso.so.1"

static void add_wait(struct made *made, const uint64_t *frames, unsigned depth, unsigned flags)
{
    struct sample sample = {.stack = collector_stack(&made->collector, frames, depth, flags),
                            .role = ROLE_WAITER,
                            .end_ns = 1};
    collector_add(&made->collector, LANE_SHARED, &sample);
}

static uint64_t frame_in(struct made *made, const char *path, unsigned flags)
{
    return frame_make(collector_module(&made->collector, path, (const uint8_t *)"id", 2, flags),
                      16);
}

TEST(a_background_thread_keeps_only_libcs_frames)
{
    struct made *made = made_new();
    uint64_t own = frame_in(made, "libheapjam.so", MODULE_HEAPJAM);
    uint64_t jemalloc = frame_in(made, "libjemalloc.so.2", MODULE_ALLOCATOR);
    uint64_t libc = frame_in(made, "libc.so.6", MODULE_LIBC);
    add_wait(made, (uint64_t[]){own, own, jemalloc, jemalloc, own, libc, libc}, 7, STACK_INSIDE);
    struct report *report = made_report(made);

    const struct stack *stack = report->stacks[STACK_WAITER]->pdata[0];
    assert_string_equal(stack->operation, "background");
    assert_int_equal(stack->frames->len, 2);
    assert_contains(log_of(report), "libc.so.6+0x10");
    assert_lacks(json_of(report), "libheapjam");
    report_free(report);
}

TEST(a_stack_that_ends_inside_the_allocator_says_so)
{
    struct made *made = made_new();
    uint64_t jemalloc = frame_in(made, "libjemalloc.so.2", MODULE_ALLOCATOR);
    add_wait(made, &jemalloc, 1, STACK_INSIDE | STACK_TRUNCATED);
    struct report *report = made_report(made);
    assert_contains(log_of(report), "internal\n      (no caller was found)");
    report_free(report);
}

TEST(the_vdso_has_names_although_it_is_no_file)
{
    void *library = dlopen(VDSO, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        SKIP("this kernel maps no vDSO");
    uintptr_t base = getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const void *)base;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    g_autofree char *image = g_memdup2(header, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(image, size);
    const void *id;
    ssize_t id_bytes = dwelf_elf_gnu_build_id(elf, &id);
    assert_true(id_bytes > 0);

    struct made *made = made_new();
    uint64_t frame = frame_make(collector_module(&made->collector, VDSO, id, (size_t)id_bytes, 0),
                                (uintptr_t)dlsym(library, "__vdso_getcpu") - base);
    add_wait(made, &frame, 1, 0);
    struct report *report = made_report(made);
    assert_contains(json_of(report), "\"function\":\"getcpu\"");
    report_free(report);
    elf_end(elf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_background_thread_keeps_only_libcs_frames),
        cmocka_unit_test(a_stack_that_ends_inside_the_allocator_says_so),
        cmocka_unit_test(the_vdso_has_names_although_it_is_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
