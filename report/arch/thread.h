/* The registers of a thread that ptrace has stopped, and how to make it call a function. */
#ifndef REPORT_ARCH_THREAD_H
#define REPORT_ARCH_THREAD_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

typedef struct user_regs_struct thread_registers;

enum {
    CALL_ARGUMENTS_MAX = 6,
    VECTOR_STATE_MAX_BYTES = 32 << 10,
};

struct thread_state {
    thread_registers registers;
    uint8_t vectors[VECTOR_STATE_MAX_BYTES]; /* as the register set `arch_vector_set` has them */
    size_t vector_bytes;
    uint64_t signal_mask;
};

extern const int arch_vector_set;

/* The type of relocation that holds the version of a function that was chosen for this CPU. */
extern const unsigned arch_chosen_function_relocation;

/* The instructions with which libc returns from a signal handler. */
extern const uint8_t arch_signal_return[];
extern const size_t arch_signal_return_bytes;

/* What /proc/PID/status has when returns are checked, as a borrowed thread's would be. */
extern const char arch_shadow_stack_word[];

uint64_t arch_instruction_pointer(const thread_registers *registers);
uint64_t arch_stack_pointer(const thread_registers *registers);

/* The system call that the thread is in, or -1; one of its arguments; and its result. */
long arch_call_number(const thread_registers *registers);
uint64_t arch_call_argument(const thread_registers *registers, unsigned index);
long arch_call_result(const thread_registers *registers);
void arch_set_call_result(thread_registers *registers, long result);

/* Whether it is a system call that only waits for an event, and none of a lock's. */
bool arch_call_only_waits(long number, uint64_t second_argument);

/* Whether such a call would start its time limit again, if it was interrupted and repeated. */
bool arch_call_loses_its_time(long number, const uint64_t arguments[CALL_ARGUMENTS_MAX]);

/* Sets the registers to make the call again that they were interrupted in. */
void arch_repeat_call(thread_registers *registers);

/* The frame that the kernel would give a signal handler, to return to this state by way of
 * `trampoline`. It ends at or below `*address`, which becomes its start. */
GByteArray *arch_signal_frame(const struct thread_state *state, uint64_t trampoline,
                              uint64_t *address);

/* The highest address of its stack that the thread can't be using. */
uint64_t arch_free_stack_end(const thread_registers *registers);

/* Makes the thread leave any system call, and run a function as that frame's handler. */
void arch_call_in_frame(thread_registers *registers, uint64_t frame, uint64_t function,
                        const uint64_t arguments[CALL_ARGUMENTS_MAX]);

/* Whether the thread is about to return from that frame; and making it start that return again. */
bool arch_is_leaving_frame(const thread_registers *registers, uint64_t frame);
void arch_back_to_trampoline(thread_registers *registers, uint64_t trampoline);

#endif
