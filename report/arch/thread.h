/* The registers of a thread that ptrace has stopped, and how to make it call a function. */
#ifndef REPORT_ARCH_THREAD_H
#define REPORT_ARCH_THREAD_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

typedef struct user_regs_struct thread_registers;

enum {
    CALL_ARGUMENTS_MAX = 6,
    DWARF_REGISTERS_MAX = 32,
    VECTOR_STATE_MAX_BYTES = 32 << 10,
};

struct thread_state {
    thread_registers registers;
    uint8_t vectors[VECTOR_STATE_MAX_BYTES]; /* as the register set `vector_set` has them */
    int vector_set;
    size_t vector_bytes;
    uint64_t signal_mask;
};

/* As /proc/PID/syscall has it. */
struct system_call {
    long number; /* or -1 for none */
    uint64_t arguments[CALL_ARGUMENTS_MAX], sp, next_ip;
};

/* The register set with the thread's vectors, or 0 if it has state that we can't restore. */
int arch_vector_set(pid_t thread);

/* The type of relocation that holds the version of a function that was chosen for this CPU. */
extern const unsigned arch_chosen_function_relocation;

/* The instructions with which libc or the vDSO returns from a signal handler. */
extern const uint8_t arch_signal_return[];
extern const size_t arch_signal_return_bytes;

/* Whether /proc/PID/status says that returns are checked, as a borrowed thread's would be. */
bool arch_has_shadow_stack(const char *status);

/* Removes a return address's signature. */
uint64_t arch_plain_address(uint64_t address);

/* Gives the general registers in the order of their DWARF numbers, and returns how many. */
unsigned arch_dwarf_registers(const thread_registers *registers,
                              uint64_t values[DWARF_REGISTERS_MAX]);

uint64_t arch_instruction_pointer(const thread_registers *registers);
long arch_call_result(const thread_registers *registers);

/* The system call that the thread was stopped in, given the one that it was `seen` in before. */
struct system_call arch_interrupted_call(const thread_registers *registers,
                                         const struct system_call *seen);

/* Sets the registers so that the call goes on when the thread does. A few calls, such as
 * epoll_wait(), would fail with EINTR for a mere stop. Returns false if it has ended by itself. */
bool arch_resume_call(thread_registers *registers, const struct system_call *call);

/* Whether such a thread is then just before its call, which a signal would not interrupt. */
extern const bool arch_steps_back_to_calls;

/* Sets the registers to make an interrupted call again from its beginning, if there is one. */
void arch_repeat_call(thread_registers *registers, const struct system_call *call);

/* Cancels the call that the thread is stopped at the start of, where its registers can't. */
bool arch_leave_call(pid_t thread);

/* The frame that the kernel would give a signal handler, to return to this state by way of
 * `trampoline`. It ends at or below `*address`, which becomes its start. NULL if there is none. */
GByteArray *arch_signal_frame(const struct thread_state *state, uint64_t trampoline,
                              uint64_t *address);

/* The highest address of its stack that the thread can't be using. */
uint64_t arch_free_stack_end(const thread_registers *registers);

/* Makes the thread leave any system call, and run a function as that frame's handler. */
void arch_call_in_frame(thread_registers *registers, uint64_t frame, uint64_t trampoline,
                        uint64_t function, const uint64_t arguments[CALL_ARGUMENTS_MAX]);

/* Whether the thread is about to return from that frame; and making it start that return again. */
bool arch_is_leaving_frame(const thread_registers *registers, uint64_t frame);
void arch_back_to_trampoline(thread_registers *registers, uint64_t trampoline);

#endif
