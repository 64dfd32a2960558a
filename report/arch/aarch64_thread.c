/* Before it lets a tracer see a thread, this kernel forgets the system call that the thread was in,
 * and steps back to make it again. So a call is known by what /proc said of it just before. */
#include "report/arch/thread.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#define BRANCH_TYPE (UINT64_C(3) << 10) /* in pstate, just after an indirect branch */

enum {
    SVC_BYTES = 4,
    NUMBER = 8, /* the register with a system call's */
    FRAME_POINTER = 29,
    LINK = 30,
    VECTORS = 32,

    /* Sets of registers, some of which older headers lack. */
    SET_SVE = 0x405,
    SET_STREAMING_SVE = 0x40b,
    SET_MATRIX = 0x40c,
    SET_SHADOW_STACK = 0x410,
};

/* The start of the first three. Its flag is set if what follows are scalable vectors. */
struct scalable_header {
    uint32_t bytes, most_bytes;
    uint16_t vector_bytes, most_vector_bytes, flags, unused;
};

const unsigned arch_chosen_function_relocation = R_AARCH64_IRELATIVE;
const uint8_t arch_signal_return[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};
const size_t arch_signal_return_bytes = sizeof arch_signal_return;
const bool arch_steps_back_to_calls = true;

static bool get_set(pid_t thread, long set, void *bytes, size_t size)
{
    return ptrace(PTRACE_GETREGSET, thread, set, &(struct iovec){bytes, size}) == 0;
}

/* This kernel tells only a tracer, so arch_vector_set() looks. */
bool arch_has_shadow_stack(const char *status)
{
    (void)status;
    return false;
}

int arch_vector_set(pid_t thread)
{
    uint64_t shadow_stack[3] = {0};
    struct scalable_header streaming = {0}, matrix = {0}, scalable = {0};

    get_set(thread, SET_SHADOW_STACK, shadow_stack, sizeof shadow_stack);
    get_set(thread, SET_STREAMING_SVE, &streaming, sizeof streaming);
    get_set(thread, SET_MATRIX, &matrix, sizeof matrix);
    get_set(thread, SET_SVE, &scalable, sizeof scalable);
    if (shadow_stack[0] || streaming.flags & 1 || matrix.bytes > sizeof matrix)
        return 0;
    return scalable.flags & 1 ? SET_SVE : NT_PRFPREG;
}

bool arch_leave_call(pid_t thread)
{
    int none = -1;
    return ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL,
                  &(struct iovec){&none, sizeof none}) == 0;
}

uint64_t arch_plain_address(uint64_t address)
{
    register uint64_t x30 __asm__("x30") = address;
    __asm__("hint 7" : "+r"(x30)); /* xpaclri */
    return x30;
}

unsigned arch_dwarf_registers(const thread_registers *registers,
                              uint64_t values[DWARF_REGISTERS_MAX])
{
    memcpy(values, registers->regs, sizeof registers->regs);
    values[LINK + 1] = registers->sp;
    return LINK + 2;
}

uint64_t arch_instruction_pointer(const thread_registers *registers)
{
    return registers->pc;
}

long arch_call_result(const thread_registers *registers)
{
    return (long)registers->regs[0];
}

struct system_call arch_interrupted_call(const thread_registers *registers,
                                         const struct system_call *seen)
{
    bool has_stepped_back =
        registers->pc == seen->next_ip - SVC_BYTES && registers->regs[0] == seen->arguments[0];
    bool has_failed = registers->pc == seen->next_ip && arch_call_result(registers) == -EINTR;
    struct system_call call = *seen;

    if (!(has_stepped_back || has_failed) || registers->sp != seen->sp ||
        (long)registers->regs[NUMBER] != seen->number)
        return (struct system_call){.number = -1};
    /* It may have made the call again since, with another time limit. */
    memcpy(&call.arguments[1], &registers->regs[1], sizeof call.arguments - sizeof *call.arguments);
    return call;
}

void arch_repeat_call(thread_registers *registers, const struct system_call *call)
{
    if (call->number < 0)
        return;
    registers->pc = call->next_ip - SVC_BYTES;
    registers->regs[0] = call->arguments[0];
    registers->regs[NUMBER] = (uint64_t)call->number;
}

bool arch_resume_call(thread_registers *registers, const struct system_call *call)
{
    arch_repeat_call(registers, call);
    /* As the kernel would, so that only the rest of the time is slept. */
    if (call->number == SYS_nanosleep ||
        (call->number == SYS_clock_nanosleep && !(call->arguments[1] & TIMER_ABSTIME)))
        registers->regs[NUMBER] = SYS_restart_syscall;
    return true;
}

/* Writes the records that follow a context's general registers. A signal's frame lays out scalable
 * vectors as ptrace does, and wants their lower parts once more. */
static bool write_vectors(uint8_t *records, size_t room, const struct thread_state *state)
{
    struct fpsimd_context plain = {.head = {FPSIMD_MAGIC, sizeof plain}};
    struct user_fpsimd_struct saved;

    if (state->vector_set == SET_SVE) {
        struct scalable_header header;
        memcpy(&header, state->vectors, sizeof header);
        /* 16 predicates and the first-fault register have a bit for each byte. */
        size_t bytes = sizeof header + (size_t)header.vector_bytes * (VECTORS * 8 + 17) / 8;
        bytes += -bytes % 16;
        if (sizeof plain + bytes + 16 > room)
            return false;
        struct sve_context scalable = {.head = {SVE_MAGIC, (uint32_t)bytes},
                                       .vl = header.vector_bytes};
        memcpy(records + sizeof plain, state->vectors, bytes);
        memcpy(records + sizeof plain, &scalable, sizeof scalable);
        for (size_t i = 0; i < VECTORS; i++)
            memcpy(&saved.vregs[i], state->vectors + sizeof header + i * header.vector_bytes,
                   sizeof *saved.vregs);
        memcpy(&saved.fpsr, state->vectors + bytes, sizeof saved.fpsr);
        memcpy(&saved.fpcr, state->vectors + bytes + sizeof saved.fpsr, sizeof saved.fpcr);
    } else {
        memcpy(&saved, state->vectors, sizeof saved);
    }
    plain.fpsr = saved.fpsr;
    plain.fpcr = saved.fpcr;
    memcpy(plain.vregs, saved.vregs, sizeof plain.vregs);
    memcpy(records, &plain, sizeof plain);
    return true;
}

GByteArray *arch_signal_frame(const struct thread_state *state, uint64_t trampoline,
                              uint64_t *address)
{
    const thread_registers *registers = &state->registers;
    /* The kernel ignores flags for a signal stack that make no sense, and so keeps the thread's. */
    struct {
        siginfo_t info;
        ucontext_t context;
    } frame = {.context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    mcontext_t *machine = &frame.context.uc_mcontext;

    (void)trampoline;
    memcpy(&frame.context.uc_sigmask, &state->signal_mask, sizeof state->signal_mask);
    memcpy(machine->regs, registers->regs, sizeof machine->regs);
    machine->sp = registers->sp;
    machine->pc = registers->pc;
    machine->pstate = registers->pstate;
    if (!write_vectors(machine->__reserved, sizeof machine->__reserved, state))
        return NULL;
    *address = (*address - sizeof frame) & -UINT64_C(16);
    return g_byte_array_append(g_byte_array_new(), (const guint8 *)&frame, sizeof frame);
}

uint64_t arch_free_stack_end(const thread_registers *registers)
{
    return registers->sp;
}

void arch_call_in_frame(thread_registers *registers, uint64_t frame, uint64_t trampoline,
                        uint64_t function, const uint64_t arguments[CALL_ARGUMENTS_MAX])
{
    memcpy(registers->regs, arguments, CALL_ARGUMENTS_MAX * sizeof *arguments);
    registers->regs[FRAME_POINTER] = 0;
    registers->regs[LINK] = trampoline;
    registers->sp = frame;
    registers->pc = function;
    registers->pstate &= ~BRANCH_TYPE;
}

bool arch_is_leaving_frame(const thread_registers *registers, uint64_t frame)
{
    return registers->regs[NUMBER] == SYS_rt_sigreturn && registers->sp == frame;
}

void arch_back_to_trampoline(thread_registers *registers, uint64_t trampoline)
{
    registers->pc = trampoline;
}
