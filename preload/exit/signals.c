/* Handlers for the signals that would end the host with no report. */
#include "preload/exit/exit.h"

#include "preload/base/settings.h"
#include "preload/libc/libc.h"
#include "preload/state/state.h"

static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGBUS};
static bool is_forbidden;

bool signals_is_watched(int number)
{
    if (!settings.signals || is_forbidden || !session.collector || !ending_has_output())
        return false;
    /* A capture file that someone truncates makes our next write to it fault. */
    if (number == SIGBUS)
        return session.is_mapped;
    /* The first process of a container ignores these unless it has a handler. */
    return (number == SIGINT || number == SIGTERM || number == SIGHUP) && session.pid != 1;
}

/* Stands in for a default that the host set, with the host's own flags and mask. */
static void on_signal(int number)
{
    os_block_signals();
    if (number != SIGBUS)
        ending_signal(number);
    else if (!mapped_capture_leave_if_truncated())
        ending_die(number);
}

/* Stands in for the default that the host started with, which has no flags. The kernel's record of
 * which function it is replaces a variable, which a vfork child could change for its parent. */
static void on_untouched_signal(int number)
{
    on_signal(number);
}

static bool is_stand_in(sighandler_t handler)
{
    return handler == on_untouched_signal || handler == on_signal;
}

/* Another thread may set an action between our reading and our writing. That one is put back. */
static void replace_action(int number, sighandler_t expected, const struct sigaction *action)
{
    struct sigaction previous;
    if (real.sigaction(number, action, &previous) == 0 && previous.sa_handler != expected)
        real.sigaction(number, &previous, NULL);
}

static void watch(int number)
{
    struct sigaction action;

    if (!signals_is_watched(number) || real.sigaction(number, NULL, &action) != 0 ||
        action.sa_handler != SIG_DFL)
        return;
    if (action.sa_flags)
        action.sa_handler = on_signal;
    else
        action = (struct sigaction){.sa_handler = on_untouched_signal,
                                    .sa_flags = SA_ONSTACK | SA_RESTART};
    replace_action(number, SIG_DFL, &action);
}

void signals_leave_if_forbidden(void)
{
    struct sigaction action;
    long pid = session.pid;

    if (SECCOMP_ALLOWS(rt_sigaction, SIGTERM, (long)&action, (long)&action, sizeof(signal_mask)) &&
        SECCOMP_ALLOWS(rt_sigprocmask, SIG_UNBLOCK, (long)&action, 0, sizeof(signal_mask)) &&
        SECCOMP_ALLOWS(rt_sigreturn, 0) && SECCOMP_ALLOWS(getpid, 0) && SECCOMP_ALLOWS(gettid, 0) &&
        SECCOMP_ALLOWS(getpgid, 0) && SECCOMP_ALLOWS(tgkill, pid, pid, SIGTERM))
        return;
    for (size_t i = 0; i < LENGTH(watched); i++) {
        if (!signals_is_watched(watched[i]) || real.sigaction(watched[i], NULL, &action) != 0 ||
            !is_stand_in(action.sa_handler))
            continue;
        sighandler_t stand_in = action.sa_handler;
        signals_action_for_host(&action);
        replace_action(watched[i], stand_in, &action);
    }
    is_forbidden = true;
}

void signals_watch(void)
{
    for (size_t i = 0; i < LENGTH(watched); i++)
        watch(watched[i]);
}

static bool is_blocked_here(int number)
{
    signal_mask mask = 0;
    SYSCALL(rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask & SIGNAL_BIT(number);
}

void signals_before_sending(struct sending *sending, int number, enum signal_target target)
{
    *sending = (struct sending){0};
    if (target == TO_OTHERS || number == SIGBUS || !signals_is_watched(number))
        return;
    /* SA_RESETHAND may have brought the kernel's default back, for a handler that raises again. */
    watch(number);
    if (target == TO_THIS_THREAD || real.sigaction(number, NULL, &sending->stand_in) != 0 ||
        !is_stand_in(sending->stand_in.sa_handler))
        return;

    sending->number = number;
    sending->is_fatal = target == TO_THIS_PROCESS && !is_blocked_here(number);
    /* Whether it kills depends on other threads' masks, and on sigwait(). The kernel has to decide
     * that as it would without us, and then there is no report. */
    if (!sending->is_fatal)
        replace_action(number, sending->stand_in.sa_handler, &(struct sigaction){0});
}

void signals_after_sending(const struct sending *sending, bool was_sent)
{
    if (sending->number && !sending->is_fatal)
        replace_action(sending->number, SIG_DFL, &sending->stand_in);
    else if (sending->number && was_sent)
        on_signal(sending->number);
}

sighandler_t signals_for_kernel(int number, sighandler_t handler)
{
    return handler == SIG_DFL && signals_is_watched(number) ? on_signal : handler;
}

sighandler_t signals_for_host(sighandler_t handler)
{
    return is_stand_in(handler) ? SIG_DFL : handler;
}

void signals_action_for_host(struct sigaction *action)
{
    if (action->sa_handler == on_untouched_signal) {
        action->sa_flags = 0;
        action->sa_restorer = NULL;
    }
    action->sa_handler = signals_for_host(action->sa_handler);
}
