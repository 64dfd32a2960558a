/* odd_stacks SCENARIO: waits on stacks that are hard to walk. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/support/force.h"

enum {
    STACK_BYTES = 1 << 20,
    ROUNDS = 3, /* the first learns the frames, and the others use what it learnt */
};

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void *map_between_guards(size_t bytes)
{
    char *guard = mmap(NULL, bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard + PAGE, bytes, PROT_READ | PROT_WRITE) == 0);
    return guard + PAGE;
}

static FRAME void handler(int signal_number)
{
    (void)signal_number;
    wait_here();
}

static FRAME void interrupted(int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

static void in_handler(void)
{
    interrupted(0);
}

static void on_alternate_stack(void)
{
    stack_t stack = {.ss_sp = map_between_guards(STACK_BYTES), .ss_size = STACK_BYTES};
    CHECK(sigaltstack(&stack, NULL) == 0);
    interrupted(SA_ONSTACK);
}

static char *trap;

static FRAME void fault_handler(int signal_number)
{
    (void)signal_number;
    wait_here();
    CHECK(mprotect(trap, PAGE, PROT_READ) == 0);
}

/* It calls nothing, so on some processors its return address is never on the stack. */
static FRAME int leaf(void)
{
    return *trap;
}

static FRAME void above_leaf(void)
{
    struct sigaction action = {.sa_handler = fault_handler};

    trap = (char *)map_between_guards(PAGE) + PAGE;
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && leaf() == 0);
}

static FRAME void large_frame(void)
{
    char filler[100000];
    memset(filler, 0xff, sizeof filler);
    wait_here();
}

static FRAME void realigned(size_t bytes)
{
    _Alignas(256) char aligned[256];
    memset(aligned, 0xff, sizeof aligned);
    memset(alloca(bytes), 0xff, bytes);
    wait_here();
}

static void under_realigned_frame(void)
{
    static size_t bytes;
    realigned(bytes += 1000);
}

static FRAME void fibre_main(void)
{
    wait_here();
}

/* Each fibre is smaller than the last and is unmapped after use, so remembered bounds go stale. */
static void on_fibre(void)
{
    static size_t bytes = STACK_BYTES;
    static ucontext_t fibre, scheduler;
    bytes /= 2;
    CHECK(getcontext(&fibre) == 0);
    fibre.uc_stack = (stack_t){.ss_sp = map_between_guards(bytes), .ss_size = bytes};
    fibre.uc_link = &scheduler;
    makecontext(&fibre, fibre_main, 0);
    CHECK(swapcontext(&scheduler, &fibre) == 0);
    munmap((char *)fibre.uc_stack.ss_sp - PAGE, bytes + 2 * PAGE);
}

static void *generate(const uint32_t *code, size_t bytes)
{
    char *page = memcpy(map_between_guards(PAGE), code, bytes);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(page, page + bytes);
    return page;
}

/* Calls malloc from code without unwind tables, with the frame pointer set to `junk`. */
static void wait_with_frame_pointer(uintptr_t junk)
{
    static const uint32_t code[] = {
#ifdef __aarch64__
        0xa9bf7bfd, /* stp x29, x30, [sp, -16]! */
        0xaa0203fd, /* mov x29, x2 */
        0xd63f0020, /* blr x1 */
        0xa8c17bfd, /* ldp x29, x30, [sp], 16 */
        0xd65f03c0, /* ret */
#else
        0xd5894855, /* push %rbp; mov %rdx, %rbp */
        0xc35dd6ff, /* call *%rsi; pop %rbp; ret */
#endif
    };
    void *(*generated)(size_t, void *(*)(size_t), uintptr_t) = generate(code, sizeof code);
    void *block;
    FORCED(block = generated(force.bytes, malloc, junk));
    free(block);
}

/* It has locals, so that its caller's stack pointer is not just above its saved frame pointer. */
static FRAME void above_generated(void)
{
    static const uint32_t code[] = {
#ifdef __aarch64__
        0xa9bc7bfd, /* stp x29, x30, [sp, -64]! */
        0x910003fd, /* mov x29, sp */
        0xd63f0000, /* blr x0 */
        0xa8c47bfd, /* ldp x29, x30, [sp], 64 */
        0xd65f03c0, /* ret */
#else
        0xe5894855, /* push %rbp; mov %rsp, %rbp */
        0xc35dd7ff, /* call *%rdi; pop %rbp; ret */
#endif
    };
    void (*generated)(void (*)(void)) = generate(code, sizeof code);
    /* Asking for the frame's address makes the compiler keep a frame pointer. */
    void *volatile locals[16] = {__builtin_frame_address(0)};

    generated(wait_here);
    (void)locals;
}

/* Assembly that keeps a frame pointer, and has no unwind entry. */
void without_entry(void (*function)(void));
__asm__(".pushsection .text; .balign 16; .type without_entry, %function; without_entry:"
#ifdef __aarch64__
        "stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret;"
#else
        "push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret;"
#endif
        ".size without_entry, . - without_entry; .popsection");

static FRAME void above_assembly(void)
{
    void *volatile locals[16] = {__builtin_frame_address(0)};

    without_entry(wait_here);
    (void)locals;
}

static void under_junk(void)
{
    uintptr_t guard = (uintptr_t)map_between_guards(PAGE) + PAGE;
    uintptr_t frame[2];
    const uintptr_t junk[] = {
        0,
        1,
        guard,
        guard - 8, /* half of a frame is readable */
        (uintptr_t)frame,
        (uintptr_t)frame + 3,
        (uintptr_t)frame + (1 << 24), /* above the stack, and near it */
        0x8000000000000000,
        0xffffffff81000000,
        0xffffffffffffff80,
    };
    for (size_t i = 0; i < COUNT_OF(junk); i++) {
        frame[0] = frame[1] = junk[i];
        wait_with_frame_pointer(junk[i]);
        wait_with_frame_pointer((uintptr_t)frame);
    }
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"handler", in_handler},
        {"alternate-stack", on_alternate_stack},
        {"realigned", under_realigned_frame},
        {"fibre", on_fibre},
        {"leaf", above_leaf},
        {"large-frame", large_frame},
        {"generated", above_generated},
        {"no-entry", above_assembly},
        {"junk", under_junk},
    };
    force_init();
    for (unsigned round = 0; round < ROUNDS; round++)
        scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    printf("%u\n", force.count);
    return 0;
}
