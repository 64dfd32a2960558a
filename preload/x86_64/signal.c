#include <signal.h>

#include "preload/os.h"

enum {
    KERNEL_SA_RESTORER = 0x04000000 /* the kernel builds no signal frame without it */
};

void arch_set_signal(int signal, void (*handler)(int))
{
    struct {
        void (*handler)(int);
        unsigned long flags;
        void (*restorer)(void);
        signal_mask mask;
    } action = {.handler = handler, .flags = SA_ONSTACK | KERNEL_SA_RESTORER, .mask = ALL_SIGNALS};

    SYSCALL(rt_sigaction, signal, &action, NULL, sizeof action.mask);
}
