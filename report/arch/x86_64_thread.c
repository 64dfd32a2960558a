#include "report/arch/thread.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    RED_ZONE_BYTES = 128,
    SYSCALL_BYTES = 2,
    DIRECTION_FLAG = 0x400,
    FRAME_HAS_XSTATE_AND_SS = 7, /* in uc_flags */

    /* The kernel's results for a call that it will make again, unless a handler has to run. */
    RESTART_FIRST = -516,
    RESTART_LAST = -512,
    RESTART_UNLESS_HANDLED = -514,

    /* In the area that XSAVE writes. */
    XSAVE_ALIGNMENT = 64,
    SOFTWARE_BYTES_AT = 464,
    PRESENT_FEATURES_AT = 512,
    XSAVE_MIN_BYTES = 576,
    LEGACY_FEATURES = 3,
    XSAVE_LEAF = 0xd,
};

const unsigned arch_chosen_function_relocation = R_X86_64_IRELATIVE;
const uint8_t arch_signal_return[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
const size_t arch_signal_return_bytes = sizeof arch_signal_return;
const bool arch_steps_back_to_calls = false;

bool arch_has_shadow_stack(const char *status)
{
    return strstr(status, "x86_Thread_features:\tshstk") != NULL;
}

int arch_vector_set(pid_t thread)
{
    (void)thread;
    return NT_X86_XSTATE;
}

bool arch_leave_call(pid_t thread)
{
    (void)thread;
    return true;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address;
}

unsigned arch_dwarf_registers(const thread_registers *r, uint64_t values[DWARF_REGISTERS_MAX])
{
    const uint64_t in_order[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                 r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                                 r->r12, r->r13, r->r14, r->r15, r->rip};

    memcpy(values, in_order, sizeof in_order);
    return G_N_ELEMENTS(in_order);
}

uint64_t arch_instruction_pointer(const thread_registers *registers)
{
    return registers->rip;
}

long arch_call_result(const thread_registers *registers)
{
    return (long)registers->rax;
}

struct system_call arch_interrupted_call(const thread_registers *r, const struct system_call *seen)
{
    (void)seen;
    return (struct system_call){
        (long)r->orig_rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}, r->rsp, r->rip};
}

static bool will_restart(const thread_registers *registers, const struct system_call *call)
{
    return call->number >= 0 && arch_call_result(registers) >= RESTART_FIRST &&
           arch_call_result(registers) <= RESTART_LAST;
}

bool arch_resume_call(thread_registers *registers, const struct system_call *call)
{
    if (arch_call_result(registers) == -EINTR)
        registers->rax = (uint64_t)RESTART_UNLESS_HANDLED;
    return will_restart(registers, call);
}

void arch_repeat_call(thread_registers *registers, const struct system_call *call)
{
    if (!will_restart(registers, call))
        return;
    registers->rax = registers->orig_rax;
    registers->rip -= SYSCALL_BYTES;
}

/* The kernel refuses a frame with room for features that the thread has never been given. */
static uint32_t xsave_bytes(uint64_t features)
{
    uint32_t most = XSAVE_MIN_BYTES, size, offset, unused;

    for (unsigned i = 2; i < 64; i++)
        if (features >> i & 1 && __get_cpuid_count(XSAVE_LEAF, i, &size, &offset, &unused, &unused))
            most = MAX(most, offset + size);
    return most;
}

static void append_vectors(GByteArray *frame, const struct thread_state *state)
{
    uint64_t features;
    uint32_t end_mark = FP_XSTATE_MAGIC2;

    memcpy(&features, state->vectors + PRESENT_FEATURES_AT, sizeof features);
    uint32_t bytes = MIN(xsave_bytes(features), (uint32_t)state->vector_bytes);
    struct _fpx_sw_bytes description = {.magic1 = FP_XSTATE_MAGIC1,
                                        .extended_size = bytes + (uint32_t)sizeof end_mark,
                                        .xstate_bv = features | LEGACY_FEATURES,
                                        .xstate_size = bytes};
    guint start = frame->len;
    g_byte_array_append(frame, state->vectors, bytes);
    memcpy(frame->data + start + SOFTWARE_BYTES_AT, &description, sizeof description);
    g_byte_array_append(frame, (const guint8 *)&end_mark, sizeof end_mark);
}

static mcontext_t machine_context(const thread_registers *r, uint64_t vectors_at)
{
    const uint64_t words[NGREG] = {
        [REG_R8] = r->r8,
        [REG_R9] = r->r9,
        [REG_R10] = r->r10,
        [REG_R11] = r->r11,
        [REG_R12] = r->r12,
        [REG_R13] = r->r13,
        [REG_R14] = r->r14,
        [REG_R15] = r->r15,
        [REG_RDI] = r->rdi,
        [REG_RSI] = r->rsi,
        [REG_RBP] = r->rbp,
        [REG_RBX] = r->rbx,
        [REG_RDX] = r->rdx,
        [REG_RAX] = r->rax,
        [REG_RCX] = r->rcx,
        [REG_RSP] = r->rsp,
        [REG_RIP] = r->rip,
        [REG_EFL] = r->eflags,
        [REG_CSGSFS] = r->cs | r->ss << 48,
    };
    mcontext_t context = {.fpregs = (void *)vectors_at};

    memcpy(context.gregs, words, sizeof words);
    return context;
}

GByteArray *arch_signal_frame(const struct thread_state *state, uint64_t trampoline,
                              uint64_t *address)
{
    /* The return address and the context. Then the frame starts as a function expects its stack. */
    const size_t head_bytes = sizeof trampoline + sizeof(ucontext_t) + -sizeof(ucontext_t) % 16;
    uint64_t vectors_at =
        (*address - state->vector_bytes - sizeof(uint32_t)) & -(uint64_t)XSAVE_ALIGNMENT;
    /* The kernel ignores flags for a signal stack that make no sense, and so keeps the thread's. */
    ucontext_t context = {.uc_flags = FRAME_HAS_XSTATE_AND_SS,
                          .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
                          .uc_mcontext = machine_context(&state->registers, vectors_at)};
    GByteArray *frame = g_byte_array_set_size(g_byte_array_new(), (guint)head_bytes);

    memset(frame->data, 0, head_bytes);
    memcpy(&context.uc_sigmask, &state->signal_mask, sizeof state->signal_mask);
    memcpy(frame->data, &trampoline, sizeof trampoline);
    memcpy(frame->data + sizeof trampoline, &context, sizeof context);
    append_vectors(frame, state);
    *address = vectors_at - head_bytes;
    return frame;
}

uint64_t arch_free_stack_end(const thread_registers *registers)
{
    return registers->rsp - RED_ZONE_BYTES;
}

void arch_call_in_frame(thread_registers *registers, uint64_t frame, uint64_t trampoline,
                        uint64_t function, const uint64_t arguments[CALL_ARGUMENTS_MAX])
{
    (void)trampoline; /* it is in the frame */
    registers->orig_rax = (uint64_t)-1;
    registers->rax = 0;
    registers->rip = function;
    registers->rsp = frame;
    registers->eflags &= ~(uint64_t)DIRECTION_FLAG;
    registers->rdi = arguments[0];
    registers->rsi = arguments[1];
    registers->rdx = arguments[2];
    registers->rcx = arguments[3];
    registers->r8 = arguments[4];
    registers->r9 = arguments[5];
}

bool arch_is_leaving_frame(const thread_registers *registers, uint64_t frame)
{
    return registers->orig_rax == SYS_rt_sigreturn && registers->rsp == frame + sizeof(uint64_t);
}

void arch_back_to_trampoline(thread_registers *registers, uint64_t trampoline)
{
    registers->orig_rax = (uint64_t)-1;
    registers->rip = trampoline;
}
