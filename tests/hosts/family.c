/* family SCENARIO: waits twice in in_parent(), once before it has children and once after. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/churn.h"
#include "tests/support/force.h"

enum {
    FORKS = 200,
    FORKS_PER_THREADED_CHILD = 50,
};

static FRAME void in_parent(void)
{
    FORCE_MALLOC();
}

static FRAME void in_child(unsigned waits)
{
    force_init();
    for (unsigned i = 0; i < waits; i++)
        FORCE_MALLOC();
}

static void reap(pid_t child, int expected)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == expected);
}

static void two_children(void)
{
    for (unsigned waits = 3; waits <= 4; waits++) {
        pid_t child = fork();
        if (!child) {
            in_child(waits);
            exit(0);
        }
        reap(child, 0);
    }
}

static void many_while_busy(void)
{
    churn_start(2, force.bytes);
    for (unsigned i = 0; i < FORKS; i++) {
        pid_t child = fork();
        if (!child) {
            free(malloc(force.bytes));
            if (i % FORKS_PER_THREADED_CHILD == 0)
                in_child(1);
            exit(0);
        }
        reap(child, 0);
    }
    churn_stop();
}

static void without_atfork_handlers(void)
{
    pid_t child = _Fork();
    if (!child) {
        free(malloc(force.bytes));
        _exit(5);
    }
    reap(child, 5);
}

static void vfork_exec(const char *path, int expected)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child) {
        execl(path, path, NULL);
        _exit(127);
    }
    reap(child, expected);
}

static void sharing_memory(void)
{
    vfork_exec("./missing", 127);
    vfork_exec("/bin/true", 0);

    pid_t child;
    char name[] = "true";
    CHECK(posix_spawnp(&child, name, NULL, NULL, (char *[]){name, NULL}, environ) == 0);
    reap(child, 0);
}

/* The process goes through three programs, all with the same name and pid. */
static void exec_twice(void)
{
    execl("/proc/self/exe", "family", "exec-once", NULL);
}

static void exec_once(void)
{
    in_parent();
    execl("/proc/self/exe", "family", "childless", NULL);
}

static void childless(void)
{
    in_parent();
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"two-children", two_children},
        {"many-while-busy", many_while_busy},
        {"without-atfork-handlers", without_atfork_handlers},
        {"sharing-memory", sharing_memory},
        {"exec-twice", exec_twice},
        {"exec-once", exec_once},
        {"childless", childless},
    };
    force_init();
    in_parent();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    in_parent();
    puts("done");
    return 0;
}
