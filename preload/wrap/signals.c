#include "preload/wrap/signals.h"

#include "preload/ending.h"
#include "preload/os.h"
#include "preload/output/capture_file.h"
#include "preload/real.h"
#include "preload/session.h"
#include "preload/startup.h"

static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGBUS};

static bool is_watched(int number)
{
    /* A capture file that someone truncates makes our next write to it fault. */
    if (number == SIGBUS)
        return session.is_mapped;
    /* The first process of a container ignores these unless it has a handler. */
    return (number == SIGINT || number == SIGTERM || number == SIGHUP) && session.collector &&
           session.pid != 1;
}

/* Stands in for a default that the host set, with the host's own flags and mask. */
static void on_signal(int number)
{
    os_block_signals();
    if (number == SIGBUS && capture_file_abandon_if_cut())
        return;
    if (number != SIGBUS)
        ending_signal();

    signal_mask only = SIGNAL_BIT(number);
    arch_set_signal(number, SIG_DFL);
    SYSCALL(tgkill, SYSCALL(getpid), SYSCALL(gettid), number);
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &only, NULL, sizeof only);
}

/* Stands in for the default that the host was born with, which has no flags. That these are two
 * functions is all the state we keep, so a vfork child, which shares our memory, can't spoil it. */
static void on_untouched_signal(int number)
{
    on_signal(number);
}

void signals_watch(void)
{
    for (size_t i = 0; i < LENGTH(watched); i++) {
        struct sigaction action;
        if (!is_watched(watched[i]) || real.sigaction(watched[i], NULL, &action) != 0 ||
            action.sa_handler != SIG_DFL)
            continue;
        if (action.sa_flags)
            action.sa_handler = on_signal;
        else
            action = (struct sigaction){.sa_handler = on_untouched_signal,
                                        .sa_flags = SA_ONSTACK | SA_RESTART};
        real.sigaction(watched[i], &action, NULL);
    }
}

static sighandler_t for_kernel(int number, sighandler_t handler)
{
    startup();
    return handler == SIG_DFL && is_watched(number) ? on_signal : handler;
}

static sighandler_t for_host(sighandler_t handler)
{
    return handler == on_untouched_signal || handler == on_signal ? SIG_DFL : handler;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    struct sigaction changed;

    startup();
    if (action && action->sa_handler == SIG_DFL) {
        changed = *action;
        changed.sa_handler = for_kernel(number, SIG_DFL);
        action = &changed;
    }
    int result = real.sigaction(number, action, previous);
    if (result != 0 || !previous)
        return result;
    if (previous->sa_handler == on_untouched_signal) {
        previous->sa_flags = 0;
        previous->sa_restorer = NULL;
    }
    previous->sa_handler = for_host(previous->sa_handler);
    return 0;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    handler = for_kernel(number, handler);
    return for_host(real.signal(number, handler));
}

EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    handler = for_kernel(number, handler);
    return for_host(real.sysv_signal(number, handler));
}

EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    handler = for_kernel(number, handler);
    return for_host(real.sigset(number, handler));
}

/* The other names that libc has for them. */
#define ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)
ALIAS(__sigaction, sigaction);
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);
ALIAS(__sysv_signal, sysv_signal);
