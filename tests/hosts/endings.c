/* endings ENDING: waits three times, and then ends in that way, with status 7 where it can choose.
 * ENDING may also be the number of a signal to be killed by. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/churn.h"
#include "tests/support/force.h"

enum {
    STATUS = 7
};

/* It shows its arguments and environment, and has more of the former than fit in registers. */
#define SCRIPT "echo \"$0 $* in ${PLACE-nowhere}\"; exit 7"
#define ARGUMENTS "sh", "-c", SCRIPT, "replaced", "1", "2", "3", "4", NULL

static const char *const arguments[] = {ARGUMENTS};
static const char *const own_environment[] = {"PLACE=own", NULL};

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void exit_now(int signal_number)
{
    (void)signal_number;
    _exit(STATUS);
}

#define ENDING(name, statement)                                                                    \
    if (strcmp(ending, name) == 0)                                                                 \
    statement

static void try_exec(const char *ending)
{
    char *const *argv = (char *const *)arguments;
    char *const *envp = (char *const *)own_environment;

    ENDING("execl", execl("/bin/sh", ARGUMENTS));
    ENDING("execle", execle("/bin/sh", ARGUMENTS, envp));
    ENDING("execlp", execlp("sh", ARGUMENTS));
    ENDING("execv", execv("/bin/sh", argv));
    ENDING("execve", execve("/bin/sh", argv, envp));
    ENDING("execvp", execvp("sh", argv));
    ENDING("execvpe", execvpe("sh", argv, envp));
    ENDING("fexecve", fexecve(open("/bin/sh", O_RDONLY), argv, envp));
    ENDING("execveat", execveat(open("/bin", O_RDONLY), "sh", argv, envp, 0));
}

/* The signal interrupts a thread that is inside malloc, waiting for the lock. */
static pthread_t main_thread;

static void interrupt_waiter(void)
{
    signal(SIGUSR1, exit_now);
    pthread_kill(main_thread, SIGUSR1);
    sleep_us(UINT32_MAX);
}

static void exit_in_handler(void)
{
    main_thread = pthread_self();
    force.while_blocked = interrupt_waiter;
    FORCE_MALLOC();
}

static void exit_in_contention(void)
{
    churn_start(4, force.bytes);
    sleep_us(20000);
    exit(STATUS);
}

static void *exit_after(void *thread)
{
    thread_join(*(pthread_t *)thread);
    exit(STATUS);
}

static void exit_in_other_thread(void)
{
    main_thread = pthread_self();
    thread_start(exit_after, &main_thread);
    pthread_exit(NULL);
}

/* The file appears only under a test's slow reporter, long after this thread should have died. */
static void *outlive_exit(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    AWAIT(access("reporting", F_OK) == 0);
    abort();
    return unused;
}

static void exit_without_descriptors(void)
{
    const struct rlimit limit = {32, 32};
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    while (dup(STDIN_FILENO) >= 0)
        continue;
    exit(STATUS);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *ending = argv[1];
    force_init();
    for (unsigned i = 0; i < 3; i++)
        wait_here();
    puts("flushed");
    fflush(stdout);
    puts("only exit() flushes this");

    ENDING("return", return STATUS);
    ENDING("exit", exit(STATUS));
    ENDING("_exit", _exit(STATUS));
    ENDING("_Exit", _Exit(STATUS));
    ENDING("quick_exit", quick_exit(STATUS));
    ENDING("exit_group", syscall(SYS_exit_group, STATUS));
    ENDING("abort", abort());
    ENDING("crash", __builtin_trap());
    ENDING("in-handler", exit_in_handler());
    ENDING("in-contention", exit_in_contention());
    ENDING("in-other-thread", exit_in_other_thread());
    ENDING("without-descriptors", exit_without_descriptors());
    ENDING("with-latecomer", (thread_start(outlive_exit, NULL), exit(STATUS)));
    try_exec(ending);

    /* Returning at once shows up a handler that lets the other threads finish first. */
    int signal_number = (int)number_argument(argc, argv, 1, 0);
    CHECK(signal_number && kill(getpid(), signal_number) == 0);
    return 0;
}
