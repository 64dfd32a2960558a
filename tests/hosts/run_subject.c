/* run_subject SCENARIO: what `heapjam run` has to cope with. Each first forces three waits. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/force.h"

static FRAME void wait_thrice(void)
{
    force_init();
    for (int i = 0; i < 3; i++)
        FORCE_MALLOC();
}

static void say(const char *word)
{
    printf("%s %d\n", word, getpid());
    fflush(stdout);
}

/* Says "ready", and ends at the end of its input. */
static void linger(void)
{
    wait_thrice();
    say("ready");
    while (getchar() != EOF)
        continue;
}

/* The second passes with no wait, so the capture itself has no trace of it. */
static void idle_then_die(void)
{
    wait_thrice();
    sleep_us(1000000);
    raise(SIGKILL);
}

/* Only a fatal signal ends the wait in vfork(). The child ends at the end of its input. */
static void in_vfork(void)
{
    char line[32];
    size_t bytes = (size_t)snprintf(line, sizeof line, "ready %d\n", getpid());

    wait_thrice();
    /* NOLINTBEGIN(clang-analyzer-*) */
    if (vfork() == 0) {
        bool has_said = write(STDOUT_FILENO, line, bytes) > 0;
        _exit(has_said && read(STDIN_FILENO, line, 1) == 0 ? 0 : 1);
    }
    /* NOLINTEND(clang-analyzer-*) */
}

/* Names each signal that arrives, up to a real-time one, which comes after all others. */
static void list_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    wait_thrice();
    say("ready");
    for (siginfo_t info; sigwaitinfo(&all, &info) != SIGRTMIN;) {
        printf("signal %d\n", info.si_signo);
        fflush(stdout);
    }
}

static void leave_group(void)
{
    CHECK(setpgid(0, 0) == 0);
    list_signals();
}

static void become_nobody(void)
{
    CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    prctl(PR_SET_DUMPABLE, 1); /* forcing a wait reads /proc/self */
    wait_thrice();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"linger", linger},           {"idle-then-die", idle_then_die},
        {"in-vfork", in_vfork},       {"list-signals", list_signals},
        {"leave-group", leave_group}, {"become-nobody", become_nobody},
    };
    CHECK(argc == 2);
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
