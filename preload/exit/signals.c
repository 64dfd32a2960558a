#include "preload/exit/signals.h"

#include "preload/base/os.h"
#include "preload/exit/ending.h"
#include "preload/exit/mapped_capture.h"
#include "preload/libc/real.h"
#include "preload/state/session.h"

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
    if (number == SIGBUS && mapped_capture_leave_if_truncated())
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

sighandler_t signals_for_kernel(int number, sighandler_t handler)
{
    return handler == SIG_DFL && is_watched(number) ? on_signal : handler;
}

sighandler_t signals_for_host(sighandler_t handler)
{
    return handler == on_untouched_signal || handler == on_signal ? SIG_DFL : handler;
}

void signals_action_for_host(struct sigaction *action)
{
    if (action->sa_handler == on_untouched_signal) {
        action->sa_flags = 0;
        action->sa_restorer = NULL;
    }
    action->sa_handler = signals_for_host(action->sa_handler);
}
