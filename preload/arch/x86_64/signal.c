#include <signal.h>
#include <sys/syscall.h>

#include "arch.h"

enum {
    KERNEL_SA_RESTORER = 0x04000000 /* the kernel builds no signal frame without it */
};

void arch_set_signal(int signal, void (*handler)(int))
{
    struct {
        void (*handler)(int);
        unsigned long flags;
        void (*restorer)(void);
        uint64_t mask;
    } action = {.handler = handler, .flags = SA_ONSTACK | KERNEL_SA_RESTORER, .mask = UINT64_MAX};

    arch_syscall(SYS_rt_sigaction, signal, (long)&action, 0, sizeof action.mask, 0, 0);
}
