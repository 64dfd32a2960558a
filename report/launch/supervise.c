/* Runs the traced command, forwards signals to it, and waits for it and its descendants. */
#include "report/launch/launch.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GRACE_MS = 250,           /* for descendants that are ending along with the command */
    IGNORE_SIGNALS_MS = 2000, /* a second Ctrl-C this soon was still meant for the command */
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
    return signals_block(signals);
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

static bool got_stop_signal(int signal_fd)
{
    for (struct signalfd_siginfo info; signals_read(signal_fd, &info);) {
        uint32_t number = info.ssi_signo;
        if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
            return true;
    }
    return false;
}

/* The pid of a child that has ended, 0 if all are running, or -1 if there is none. */
static pid_t find_ended_child(void)
{
    siginfo_t info = {0};
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? info.si_pid : -1;
}

/* Collects the command and any orphans that have ended. */
static void reap(struct trace *trace, const GArray *inherited_children, bool wait_for_all,
                 struct command_outcome *outcome)
{
    pid_t pid;
    do {
        /* The merger must not pass for a descendant that is left running. */
        if (trace->end_ns && !wait_for_all)
            ended_captures_stop_merging(&trace->ended);
        pid = find_ended_child();
        if (pid > 0 && pid == trace->ended.merger) {
            ended_captures_merge(&trace->ended);
        } else if (pid == trace->pid && !trace->end_ns) {
            trace->end_ns = monotonic_ns();
            outcome->wait_status = trace_reap(trace, pid, NULL);
        } else if (pid > 0) {
            trace_reap(trace, pid, NULL);
        }
    } while (pid > 0);
    g_autoptr(GArray) others = pid == 0 && trace->end_ns ? children_list(inherited_children) : NULL;
    outcome->descendants_running = pid == 0 && trace->end_ns && (!others || others->len);
}

int supervise(struct trace *trace, int signal_fd, bool wait_for_all,
              struct command_outcome *outcome)
{
    /* Orphans become our children, which is how we know whether any are left. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* A shell can exec us with children already running, as for 2> >(tee). Don't wait for those. */
    g_autoptr(GArray) inherited_children = children_list(NULL);
    trace->start_ns = monotonic_ns();
    trace->pid = child_start(trace->options.command, trace->environment, NULL);
    if (trace->pid < 0)
        return -trace->pid;

    while (!trace->end_ns) {
        trace_sleep(trace, signal_fd, -1);
        forward_signals(signal_fd, trace->pid);
        reap(trace, inherited_children, wait_for_all, outcome);
    }
    while (outcome->descendants_running) {
        int64_t left_ms = GRACE_MS - (int64_t)((monotonic_ns() - trace->end_ns) / MILLISECOND);
        if (!wait_for_all && left_ms <= 0)
            break;
        trace_sleep(trace, signal_fd, wait_for_all ? -1 : (int)left_ms);
        wait_for_all &= !got_stop_signal(signal_fd);
        reap(trace, inherited_children, wait_for_all, outcome);
    }
    return 0;
}

static struct {
    uint64_t from_ns;
    char *message;
} on_interrupt;

static void interrupt_report(int signal_number)
{
    if (monotonic_ns() < on_interrupt.from_ns)
        return;
    G_GNUC_UNUSED ssize_t written =
        write(STDERR_FILENO, on_interrupt.message, strlen(on_interrupt.message));
    signals_exit_by(signal_number);
}

void supervise_allow_interrupt(const struct trace *trace)
{
    on_interrupt.from_ns = monotonic_ns() + IGNORE_SIGNALS_MS * MILLISECOND;
    on_interrupt.message = g_strdup_printf("\nheapjam: interrupted. The captures are left in %s\n",
                                           trace->scratch.captures);
    struct sigaction action = {.sa_handler = interrupt_report, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, SIGINT);
    sigaddset(&action.sa_mask, SIGTERM);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}
