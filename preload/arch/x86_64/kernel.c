/* System calls whose structures depend on the processor. */
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "arch.h"

void arch_sleep_for_ever(void); /* in stack.S */

void arch_default_signal(int signal)
{
    uint64_t action[4] = {0}; /* handler, flags, restorer and mask */
    arch_syscall(SYS_rt_sigaction, signal, (long)action, 0, sizeof *action, 0, 0);
}

static void set_register(long thread, long offset, long value)
{
    arch_syscall(SYS_ptrace, PTRACE_POKEUSER, thread, offset, value, 0, 0);
}

void arch_divert_to_sleep(long thread)
{
    /* Otherwise the kernel would step back to restart the system call that was interrupted. */
    set_register(thread, offsetof(struct user_regs_struct, orig_rax), -1);
    set_register(thread, offsetof(struct user_regs_struct, rip), (long)arch_sleep_for_ever);
}
