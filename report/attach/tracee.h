/* The steps of ptrace on one thread. If heapjam dies between any two, the thread runs on, and no
 * signal is lost or made up. */
#ifndef REPORT_ATTACH_TRACEE_H
#define REPORT_ATTACH_TRACEE_H

#include <sys/types.h>

#include "report/arch/thread.h"

/* Stops it, on the kernel's way to delivering signals. Returns 0 or -errno. */
int tracee_seize(pid_t thread);

/* The same for one that is stopped at a system call. */
bool tracee_stop_again(pid_t thread);

/* Runs it to the next start or end of a system call. Returns false if it ends, is told to stop, or
 * takes longer than a second. */
bool tracee_run_to_call(pid_t thread);

/* Runs it into the system call that it is just before, ahead of any signal's handler. The signal
 * then interrupts the call, as it would have without us. `mask` is the thread's own. */
void tracee_enter_call(pid_t thread, uint64_t mask);

/* Whether or not it is stopped. */
void tracee_let_go(pid_t thread);

bool tracee_get_registers(pid_t thread, thread_registers *registers);
bool tracee_set_registers(pid_t thread, const thread_registers *registers);
bool tracee_set_signal_mask(pid_t thread, uint64_t mask);

/* Its `vector_set` is 0 if the state is not whole. */
bool tracee_get_state(pid_t thread, struct thread_state *state);

/* The registers are set last. */
bool tracee_set_state(pid_t thread, const struct thread_state *state);

/* Where it keeps the address of the restartable sequence that it is in, or 0. */
uint64_t tracee_sequence_pointer(pid_t thread);

#endif
