/* The functions that set and read signal actions. They hide the handlers of exit/signals.c. */
#include "preload/exit/signals.h"
#include "preload/libc/real.h"
#include "preload/startup.h"

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    struct sigaction changed;

    startup();
    if (action && action->sa_handler == SIG_DFL) {
        changed = *action;
        changed.sa_handler = signals_for_kernel(number, SIG_DFL);
        action = &changed;
    }
    int result = real.sigaction(number, action, previous);
    if (result == 0 && previous)
        signals_action_for_host(previous);
    return result;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    startup();
    return signals_for_host(real.signal(number, signals_for_kernel(number, handler)));
}

EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    startup();
    return signals_for_host(real.sysv_signal(number, signals_for_kernel(number, handler)));
}

EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    startup();
    return signals_for_host(real.sigset(number, signals_for_kernel(number, handler)));
}

/* The other names that libc has for them. */
#define ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)
ALIAS(__sigaction, sigaction);
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);
ALIAS(__sysv_signal, sysv_signal);
