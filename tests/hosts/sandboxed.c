/* sandboxed HOW WHEN NUMBER... [-- COMMAND]: installs a seccomp filter that kills it for these
 * system calls, and waits three times under that. HOW is the function that installs it. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/force.h"

enum {
    FORBIDDEN_MAX = 500,
};

static char **words;

static void install_filter(void)
{
    static struct sock_filter rules[2 * FORBIDDEN_MAX + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    struct sock_fprog program = {1, rules};

    for (char **number = words + 3; *number && strcmp(*number, "--") != 0; number++) {
        CHECK(program.len < 2 * FORBIDDEN_MAX);
        rules[program.len++] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)strtoul(*number, NULL, 10), 0, 1);
        rules[program.len++] =
            (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    }
    rules[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    /* Libraries ask like this whether the kernel has filters. */
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) == -1);
    long (*call)(long, ...) =
        strcmp(words[1], "dlsym") ? (void *)syscall : dlsym(RTLD_NEXT, "syscall");
    if (strcmp(words[1], "prctl") == 0)
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    else
        CHECK(call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

static void say(const char *line)
{
    CHECK(write(STDOUT_FILENO, line, strlen(line)) == (ssize_t)strlen(line));
}

static FRAME void wait_here(void)
{
    for (unsigned i = 0; i < 3; i++) {
        force.hold_ms = i ? 0 : 30; /* Long enough for heapjam to ask why. */
        FORCE_MALLOC();
    }
    say("waited\n");
}

static void unfiltered(void)
{
    force_init();
    wait_here();
}

static void first(void)
{
    install_filter();
    unfiltered();
}

static void before_unmapping(void)
{
    first();
    void *volatile block = malloc(64 << 20);
    free(block);
}

static void later(void)
{
    force_init();
    install_filter();
    wait_here();
}

static void when_told(void)
{
    char letter;

    force_init();
    say("ready\n");
    CHECK(read(STDIN_FILENO, &letter, 1) == 1);
    install_filter();
    wait_here();
    CHECK(read(STDIN_FILENO, &letter, 1) == 0);
    wait_here();
}

static void before_a_signal(void)
{
    later();
    raise(SIGTERM);
}

static char **unfiltered_command(void)
{
    static char scenario[] = "unfiltered";

    words[2] = scenario;
    return words;
}

static void before_exec(void)
{
    install_filter();
    execv(words[0], unfiltered_command());
    CHECK(false);
}

static void before_command(void)
{
    install_filter();
    while (strcmp(*words++, "--") != 0)
        continue;
    execv(words[0], words);
    CHECK(false);
}

static void before_spawn(void)
{
    pid_t child;
    int status;

    install_filter();
    CHECK(posix_spawn(&child, words[0], NULL, NULL, unfiltered_command(), environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void before_system(void)
{
    CHECK(setenv("SELF", words[0], 1) == 0);
    char **environment = environ;
    install_filter();
    CHECK(system("exec \"$SELF\" '' unfiltered") == 0); // NOLINT(cert-env33-c)
    CHECK(environ == environment);
}

static void in_strict_mode(void)
{
    become_threaded();
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    say("strict\n");
    syscall(SYS_exit, 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"unfiltered", unfiltered},
        {"alone", install_filter},
        {"first", first},
        {"before-unmapping", before_unmapping},
        {"later", later},
        {"when-told", when_told},
        {"before-a-signal", before_a_signal},
        {"before-exec", before_exec},
        {"before-command", before_command},
        {"before-spawn", before_spawn},
        {"before-system", before_system},
        {"in-strict-mode", in_strict_mode},
    };
    CHECK(argc > 2);
    words = argv;
    scenario_run(argv[2], scenarios, COUNT_OF(scenarios));
    return 0;
}
