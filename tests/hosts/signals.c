/* signals SCENARIO: waits once, and prints what it sees of signals and children.
 * Compile: -Wno-deprecated-declarations */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP};

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void announce(int signal_number)
{
    (void)signal_number;
    if (write(STDOUT_FILENO, "handled\n", 8) != 8)
        _Exit(1);
}

static const char *name_of(sighandler_t handler)
{
    if (handler == SIG_DFL || handler == SIG_IGN)
        return handler == SIG_DFL ? "default" : "ignored";
    return handler == announce ? "own" : "foreign";
}

static void print_dispositions(void)
{
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        printf("%d: %s, flags %x, masks %d, blocked %d\n", number, name_of(action.sa_handler),
               action.sa_flags, sigismember(&action.sa_mask, SIGUSR1),
               sigismember(&blocked, number));
    }
}

static void dispositions(void)
{
    static sighandler_t (*const setters[])(int, sighandler_t) = {signal, sysv_signal, sigset};
    print_dispositions();
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        for (size_t setter = 0; setter < COUNT_OF(setters); setter++) {
            puts(name_of(setters[setter](fatal_signals[i], announce)));
            puts(name_of(setters[setter](fatal_signals[i], SIG_IGN)));
            puts(name_of(setters[setter](fatal_signals[i], SIG_DFL)));
        }
    }
    print_dispositions();
}

static void with_sigwait(void)
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        sigset_t set;
        int received;
        sigemptyset(&set);
        sigaddset(&set, fatal_signals[i]);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
        CHECK(kill(getpid(), fatal_signals[i]) == 0 && sigwait(&set, &received) == 0);
        printf("received %d\n", received);
    }
}

/* What a careful server does: handle the signal, put the old action back, and raise it again. */
static void handle_then_restore(void)
{
    struct sigaction own = {.sa_handler = announce};
    struct sigaction old;
    CHECK(sigaction(SIGTERM, &own, &old) == 0 && raise(SIGTERM) == 0);
    CHECK(sigaction(SIGTERM, &old, NULL) == 0 && raise(SIGTERM) == 0);
}

static void raise_hangup(void)
{
    raise(SIGHUP);
    puts("survived");
}

/* An exec that looks sound and then fails runs the reporter in the middle of the host's life. */
static void look_for_children(void)
{
    int file = open("not-a-program", O_WRONLY | O_CREAT | O_TRUNC, 0700);
    CHECK(file >= 0 && write(file, "junk", 4) == 4 && close(file) == 0);
    CHECK(execl("./not-a-program", "not-a-program", NULL) == -1 && errno == ENOEXEC);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    print_dispositions();
    wait_here();
}

static void child_handler(void)
{
    signal(SIGCHLD, announce);
    look_for_children();
}

static void child_ignored(void)
{
    signal(SIGCHLD, SIG_IGN);
    look_for_children();
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"dispositions", dispositions},
        {"sigwait", with_sigwait},
        {"handle-then-restore", handle_then_restore},
        {"raise-hangup", raise_hangup},
        {"child-handler", child_handler},
        {"child-ignored", child_ignored},
    };
    force_init();
    wait_here();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
