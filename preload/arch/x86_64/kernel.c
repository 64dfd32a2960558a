/* System calls whose structures depend on the processor. */
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "preload/arch/arch.h"

void arch_sleep_for_ever(void); /* in stack.S */

void arch_default_signal(int signal)
{
    uint64_t action[4] = {0}; /* handler, flags, restorer and mask */
    arch_syscall(SYS_rt_sigaction, signal, (long)action, 0, sizeof *action, 0, 0);
}

void arch_divert_to_sleep(long thread)
{
    struct user_regs_struct registers = {0};

    if (arch_syscall(SYS_ptrace, PTRACE_GETREGS, thread, 0, (long)&registers, 0, 0) != 0)
        return;
    /* Otherwise the kernel would step back to restart the system call that was interrupted. */
    registers.orig_rax = (uint64_t)-1;
    registers.rip = (uintptr_t)arch_sleep_for_ever;
    /* In one call: if we were killed between the two, the thread's call would fail. */
    arch_syscall(SYS_ptrace, PTRACE_SETREGS, thread, 0, (long)&registers, 0, 0);
}
