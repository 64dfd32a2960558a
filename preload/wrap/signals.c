/* The functions that set signal actions, and those that send signals. */
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/startup.h"
#include "preload/state/state.h"

/* The functions that set and read signal actions. They hide the handlers of exit/signals.c. */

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

EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    startup();
    return signals_for_host(real.__sysv_signal(number, signals_for_kernel(number, handler)));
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
ALIAS(sysv_signal, __sysv_signal);

/* The functions that send a signal, which may be one that kills the host. */

/* `pid` is as for kill(). */
static enum signal_target process_target(pid_t pid, int number)
{
    if (!signals_is_watched(number) || !session_is_ours())
        return TO_OTHERS;
    bool includes_us =
        pid == 0 || pid == (pid_t)session.pid || (pid < -1 && -pid == SYSCALL(getpgid, 0));
    return includes_us ? TO_THIS_PROCESS : TO_OTHERS;
}

static enum signal_target thread_target(pid_t pid, pid_t thread, int number)
{
    if (!signals_is_watched(number) || pid != (pid_t)session.pid || !session_is_ours())
        return TO_OTHERS;
    return thread == SYSCALL(gettid) ? TO_THIS_THREAD : TO_ANOTHER_THREAD;
}

static int finish(const struct sending *sending, int result)
{
    signals_after_sending(sending, result == 0);
    return result;
}

EXPORT int raise(int number)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number, TO_THIS_THREAD);
    return finish(&sending, real.raise(number));
}

EXPORT int kill(pid_t pid, int number)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number, process_target(pid, number));
    return finish(&sending, real.kill(pid, number));
}

EXPORT int killpg(pid_t group, int number)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number,
                           group < 0 ? TO_OTHERS : process_target(-group, number));
    return finish(&sending, real.killpg(group, number));
}

EXPORT int sigqueue(pid_t pid, int number, const union sigval value)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number, process_target(pid, number));
    return finish(&sending, real.sigqueue(pid, number, value));
}

EXPORT int tgkill(pid_t pid, pid_t thread, int number)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number, thread_target(pid, thread, number));
    return finish(&sending, real.tgkill(pid, thread, number));
}

EXPORT int pthread_kill(pthread_t thread, int number)
{
    struct sending sending;

    startup();
    signals_before_sending(&sending, number,
                           thread == pthread_self() ? TO_THIS_THREAD : TO_ANOTHER_THREAD);
    return finish(&sending, real.pthread_kill(thread, number));
}
