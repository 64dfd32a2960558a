/* Walks this program's own stack, as `heapjam attach` does a stopped thread's. */
#include <fcntl.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "report/attach/stack.h"
#include "tests/unit/unit.h"

enum {
    DEPTH = 8,
};

#ifdef __aarch64__
#define SIGNED_FRAME __attribute__((noinline, target("branch-protection=pac-ret")))

static thread_registers registers_of(const mcontext_t *machine)
{
    thread_registers registers = {.sp = machine->sp, .pc = machine->pc};

    memcpy(registers.regs, machine->regs, sizeof registers.regs);
    return registers;
}
#else
#define SIGNED_FRAME __attribute__((noinline))

static thread_registers registers_of(const mcontext_t *machine)
{
    return (thread_registers){.rip = (uint64_t)machine->gregs[REG_RIP],
                              .rsp = (uint64_t)machine->gregs[REG_RSP],
                              .rbp = (uint64_t)machine->gregs[REG_RBP],
                              .rbx = (uint64_t)machine->gregs[REG_RBX]};
}
#endif

static struct target self;
static struct stack_walker walker;

/* Innermost first. What is walked starts with the walking function, which is no return address. */
static uint64_t returns[DEPTH], walked[DEPTH + 1];
static unsigned walked_count;

static int note_frame(Dwfl_Frame *frame, G_GNUC_UNUSED void *context)
{
    assert_true(dwfl_frame_pc(frame, &walked[walked_count++], NULL));
    return walked_count < G_N_ELEMENTS(walked) ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static SIGNED_FRAME void walk_from_here(void)
{
    static ucontext_t context;

    returns[0] = (uintptr_t)__builtin_return_address(0);
    getcontext(&context);
    thread_registers registers = registers_of(&context.uc_mcontext);
    walked_count = 0;
    stack_walk(&walker, &registers, note_frame, NULL);
}

/* Each call goes through this, so that no frame is merged with another. */
static void (*volatile descend)(unsigned depth, size_t bytes);

#define DESCENT(name, mark)                                                                        \
    static SIGNED_FRAME void name(unsigned depth, size_t bytes)                                    \
    {                                                                                              \
        volatile char *room = g_alloca(bytes);                                                     \
                                                                                                   \
        returns[depth] = (uintptr_t)__builtin_return_address(0);                                   \
        if (depth > 1)                                                                             \
            descend(depth - 1, bytes);                                                             \
        else                                                                                       \
            walk_from_here();                                                                      \
        *room = mark;                                                                              \
    }

DESCENT(one_way, 1)
DESCENT(another_way, 2)

static void assert_walked(void (*way)(unsigned, size_t), size_t frame_bytes)
{
    descend = way;
    descend(DEPTH - 1, frame_bytes);
    assert_int_equal(walked_count, DEPTH + 1);
    for (unsigned i = 0; i < DEPTH; i++)
        assert_int_equal(walked[i + 1], returns[i]);
}

TEST(each_frame_is_found_though_its_return_address_is_signed)
{
    assert_walked(one_way, 16);
}

TEST(a_stack_may_span_many_pages)
{
    assert_walked(one_way, 3000);
}

TEST(a_walk_sees_nothing_of_the_stack_before)
{
    /* At some of these sizes, both stacks lie within one page. */
    for (size_t bytes = 16; bytes <= 1024; bytes += 16) {
        assert_walked(one_way, bytes);
        assert_walked(another_way, bytes);
    }
}

int main(void)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = dwfl_build_id_find_debuginfo};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_frame_is_found_though_its_return_address_is_signed),
        cmocka_unit_test(a_stack_may_span_many_pages),
        cmocka_unit_test(a_walk_sees_nothing_of_the_stack_before),
    };
    Dwfl *modules = dwfl_begin(&callbacks);

    self = (struct target){.member = getpid(), .memory = open("/proc/self/mem", O_RDONLY)};
    dwfl_linux_proc_report(modules, self.member);
    dwfl_report_end(modules, NULL, NULL);
    assert_true(stack_walker_open(&walker, &self, modules, NULL));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
