#include "report/launch/supervise.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/launch/child.h"

enum {
    GRACE_MS = 250, /* for descendants that are ending along with the command */
    DEAF_MS = 2000, /* to a signal that was meant for the command, and came twice */
    NS_PER_MS = 1000000,
};

int supervise_prepare(void)
{
    /* The stop signals are left out: they must stop us too, for the shell to notice. */
    int signals[NSIG] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2, SIGALRM,
                         SIGABRT, SIGCONT, SIGURG,  SIGPWR,  SIGWINCH, SIGPROF, SIGVTALRM};
    int *end = signals;
    while (*end)
        end++;
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        *end++ = number;
    return signals_take(signals);
}

static bool has_reached_command(const struct signalfd_siginfo *info, pid_t command)
{
    /* A terminal signals its whole foreground group, which the command may have left. */
    if (info->ssi_code != SI_KERNEL || getpgid(command) != getpgrp())
        return false;
    /* A hangup goes to the session's leader alone, and an alarm to whoever set it before exec. */
    if (info->ssi_signo == SIGHUP || info->ssi_signo == SIGCONT)
        return getsid(0) != getpid();
    return info->ssi_signo != SIGALRM;
}

static void forward_signals(int signal_fd, pid_t command)
{
    for (struct signalfd_siginfo info; signals_read(signal_fd, &info);) {
        if (info.ssi_signo == SIGCHLD || has_reached_command(&info, command))
            continue;
        if (info.ssi_code == SI_QUEUE)
            sigqueue(command, (int)info.ssi_signo, (union sigval){(int)info.ssi_int});
        else
            kill(command, (int)info.ssi_signo);
    }
}

static bool is_told_to_stop(int signal_fd)
{
    for (struct signalfd_siginfo info; signals_read(signal_fd, &info);) {
        uint32_t number = info.ssi_signo;
        if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
            return true;
    }
    return false;
}

/* Their pids, or NULL if the kernel does not list them. */
static char **list_children(void)
{
    g_autofree char *list = NULL;
    if (!g_file_get_contents("/proc/thread-self/children", &list, NULL, NULL))
        return NULL;
    return g_strsplit(g_strstrip(list), " ", -1);
}

static bool has_child_besides(char **strangers)
{
    g_auto(GStrv) children = list_children();
    if (!children || !strangers)
        return true;
    for (char **child = children; *child; child++) {
        if (!g_strv_contains((const char *const *)strangers, *child))
            return true;
    }
    return false;
}

/* Collects the command and any orphans that have ended. */
static void reap(struct trace *trace, char **strangers, struct outcome *outcome)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == trace->pid && !trace->end_ns) {
            trace->end_ns = monotonic_ns();
            outcome->wait_status = status;
        }
    }
    outcome->descendants_live = pid == 0 && trace->end_ns && has_child_besides(strangers);
}

int supervise(struct trace *trace, int signal_fd, bool wait_for_all, struct outcome *outcome)
{
    /* Orphans become our children, which is how we know whether any are left. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* A shell can leave us children of its own, as for 2> >(tee). */
    g_auto(GStrv) strangers = list_children();
    trace->start_ns = monotonic_ns();
    trace->pid = child_start(trace->options.command, trace->environment, NULL);
    if (trace->pid < 0)
        return -trace->pid;

    while (!trace->end_ns) {
        trace_sleep(trace, signal_fd, -1);
        forward_signals(signal_fd, trace->pid);
        reap(trace, strangers, outcome);
    }
    while (outcome->descendants_live) {
        int64_t left_ms = GRACE_MS - (int64_t)((monotonic_ns() - trace->end_ns) / NS_PER_MS);
        if (!wait_for_all && left_ms <= 0)
            break;
        trace_sleep(trace, signal_fd, wait_for_all ? -1 : (int)left_ms);
        wait_for_all &= !is_told_to_stop(signal_fd);
        reap(trace, strangers, outcome);
    }
    return 0;
}

static struct {
    uint64_t from_ns;
    char *message;
} on_abort;

static void abort_report(int signal_number)
{
    if (monotonic_ns() < on_abort.from_ns)
        return;
    G_GNUC_UNUSED ssize_t written =
        write(STDERR_FILENO, on_abort.message, strlen(on_abort.message));
    signals_die(signal_number);
}

void supervise_allow_abort(const struct trace *trace)
{
    on_abort.from_ns = monotonic_ns() + (uint64_t)DEAF_MS * NS_PER_MS;
    on_abort.message = g_strdup_printf("\nheapjam: interrupted. The captures are left in %s\n",
                                       trace->scratch.captures);
    struct sigaction action = {.sa_handler = abort_report, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, SIGINT);
    sigaddset(&action.sa_mask, SIGTERM);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}
