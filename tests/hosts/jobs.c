/* jobs MODE COUNT ENDING [WAITS]: runs COUNT threaded children that each force WAITS waits (none by
 * default), says "ready", and ends at the end of its input.
 *
 * MODE is one-by-one; together, where all live until that end; or orphans, where they also outlive
 * this process. ENDING is exit, exec, raw (exit_group), or the number of a signal. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

static const char *ending;
static unsigned waits;

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static FRAME void wait_in_job(void)
{
    force_init();
    for (unsigned i = 0; i < waits; i++)
        FORCE_MALLOC();
}

static void start_threads(void)
{
    if (waits)
        wait_in_job();
    else
        thread_start(idle, NULL);
}

static _Noreturn void end(void)
{
    if (strcmp(ending, "exec") == 0)
        execlp("true", "true", NULL);
    else if (strcmp(ending, "raw") == 0)
        syscall(SYS_exit_group, 0);
    else if (strcmp(ending, "exit") != 0)
        raise((int)strtol(ending, NULL, 10));
    exit(0);
}

static void read_to_end(int fd)
{
    for (char byte; read(fd, &byte, 1) > 0;)
        continue;
}

static void run_one_by_one(unsigned count)
{
    while (count--) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (!pid) {
            start_threads();
            end();
        }
        CHECK(waitpid(pid, NULL, 0) == pid);
    }
}

static void start_together(unsigned count, bool as_orphans)
{
    int started[2];
    pid_t parent = getpid();

    CHECK(pipe(started) == 0);
    while (count--) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (!pid) {
            start_threads();
            close(started[1]);
            read_to_end(STDIN_FILENO);
            AWAIT(!as_orphans || getppid() != parent);
            end();
        }
    }
    close(started[1]);
    read_to_end(started[0]);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    unsigned count = number_argument(argc, argv, 2, 1);
    bool as_orphans = strcmp(argv[1], "orphans") == 0;
    ending = argv[3];
    waits = number_argument(argc, argv, 4, 0);

    if (strcmp(argv[1], "one-by-one") == 0)
        run_one_by_one(count);
    else
        start_together(count, as_orphans);
    printf("ready %d\n", getpid());
    fflush(stdout);
    read_to_end(STDIN_FILENO);
    while (!as_orphans && wait(NULL) > 0)
        continue;
    return 0;
}
