/* System calls whose structures depend on the processor. */
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "preload/arch/arch.h"

#define BRANCH_TYPE (UINT64_C(3) << 10) /* in pstate, just after an indirect branch */

void arch_sleep_for_ever(void); /* in stack.S */

void arch_default_signal(int signal)
{
    uint64_t action[4] = {0}; /* handler, flags, restorer and mask */
    arch_syscall(SYS_rt_sigaction, signal, (long)action, 0, sizeof *action, 0, 0);
}

/* The kernel has already stepped back to restart a call, and leaves a changed pc alone. */
void arch_divert_to_sleep(long thread)
{
    struct user_regs_struct registers = {0};
    struct iovec set = {&registers, sizeof registers};

    if (arch_syscall(SYS_ptrace, PTRACE_GETREGSET, thread, NT_PRSTATUS, (long)&set, 0, 0) != 0)
        return;
    registers.pc = (uintptr_t)arch_sleep_for_ever;
    registers.pstate &= ~BRANCH_TYPE;
    arch_syscall(SYS_ptrace, PTRACE_SETREGSET, thread, NT_PRSTATUS, (long)&set, 0, 0);
}

/* The compiler's code for atomics calls this, and not every libc exports it. */
HIDDEN unsigned long __getauxval(unsigned long type);

unsigned long __getauxval(unsigned long type)
{
    return getauxval(type);
}
