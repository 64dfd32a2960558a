/* dying SCENARIO: waits once, and then ends in a way that a report at the end could spoil.
 * Link: -Wl,-z,now */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    STATUS = 7,
    NOBODY = 65534,
};

static pthread_t main_thread;
static atomic_int idle_threads;

static FRAME void wait_here(void)
{
    force_init();
    FORCE_MALLOC();
}

static _Noreturn void idle(void)
{
    idle_threads++;
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

/* Threads that have no stack to take a signal on. */

static void *idle_on_tiny_fibre(void *unused)
{
    static ucontext_t fibre;
    char *pages = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE) == 0 && getcontext(&fibre) == 0);
    fibre.uc_stack = (stack_t){.ss_sp = pages + PAGE, .ss_size = 512};
    makecontext(&fibre, idle, 0);
    setcontext(&fibre);
    return unused;
}

static void *idle_with_unmapped_signal_stack(void *unused)
{
    (void)unused;
    stack_t gone = {mmap(NULL, 16 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0,
                    16 * PAGE};
    CHECK(sigaltstack(&gone, NULL) == 0);
    idle();
}

/* The file appears only under a test's slow reporter, long after this thread should have died. */
static void *outlive_the_end(void *unused)
{
    idle_threads++;
    AWAIT(access("reporting", F_OK) == 0);
    say("ran on");
    abort();
    return unused;
}

static void start_awkward_threads(void)
{
    wait_here();
    thread_start(idle_on_tiny_fibre, NULL);
    thread_start(idle_with_unmapped_signal_stack, NULL);
    thread_start(outlive_the_end, NULL);
    AWAIT(idle_threads == 3);
}

static void exit_with_threads(void)
{
    start_awkward_threads();
}

static void die_with_threads(void)
{
    start_awkward_threads();
    raise(SIGTERM);
}

static void exit_undumpable(void)
{
    /* First, as forcing a wait reads files in /proc that will then belong to root. */
    start_awkward_threads();
    /* Root could trace it all the same. */
    CHECK(syscall(SYS_capset, (uint32_t[]){0x20080522, 0}, (uint32_t[6]){0}) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void exit_where_ptrace_kills(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){COUNT_OF(filter), filter}) == 0);
    start_awkward_threads();
}

/* A worker sends SIGTERM, and must never return from that. */

static void *send_and_run_on(void *send)
{
    /* The main thread has all signals blocked while it is inside pthread_create(). */
    AWAIT(idle_threads == 1);
    ((void (*)(void))send)();
    say("ran on");
    _exit(STATUS);
}

#define SENDER(name, statement)                                                                    \
    static void send_##name(void)                                                                  \
    {                                                                                              \
        statement;                                                                                 \
    }                                                                                              \
    static void by_##name(void)                                                                    \
    {                                                                                              \
        wait_here();                                                                               \
        thread_start(send_and_run_on, send_##name);                                                \
        idle();                                                                                    \
    }

static void block_term(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* clang-format off */
SENDER(kill, kill(getpid(), SIGTERM))
SENDER(killpg, killpg(getpgrp(), SIGTERM))
SENDER(sigqueue, sigqueue(getpid(), SIGTERM, (union sigval){0}))
/* NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread,cert-pos44-c): it is meant to kill */
SENDER(pthread_kill, pthread_kill(main_thread, SIGTERM))
SENDER(tgkill, tgkill(getpid(), getpid(), SIGTERM))
SENDER(blocked_kill, (block_term(), kill(getpid(), SIGTERM)))
SENDER(raw_kill, (syscall(SYS_kill, getpid(), SIGTERM), _exit(STATUS)))

static void raise_again(int number)
/* clang-format on */
{
    raise(number);
}

static void clean_up_and_raise(void)
{
    sigaction(SIGTERM,
              &(struct sigaction){.sa_handler = raise_again, .sa_flags = (int)SA_RESETHAND}, NULL);
    wait_here();
    syscall(SYS_kill, getpid(), SIGTERM);
    idle();
}

/* Only a fatal signal ends the main thread's wait for its vfork child. */
static void wait_uninterruptibly(void)
{
    wait_here();
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (vfork() == 0) {
        syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
        syscall(SYS_kill, syscall(SYS_getppid), SIGTERM);
        idle();
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
}

/* A supervisor reaps a worker, finds no other child, and takes over the worker's lock. */
static void supervise(void)
{
    int status;

    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t worker = fork();
    if (!worker) {
        CHECK(flock(open("lock", O_RDWR | O_CREAT, 0600), LOCK_EX) == 0);
        wait_here();
        raise(SIGTERM);
    }
    CHECK(waitpid(-1, &status, __WALL) == worker && WTERMSIG(status) == SIGTERM);
    CHECK(flock(open("lock", O_RDWR), LOCK_EX | LOCK_NB) == 0);
    CHECK(waitpid(-1, &status, __WALL) < 0);
}

static void exec_in_new_pid_namespace(void)
{
    wait_here();
    CHECK(unshare(CLONE_NEWPID) == 0);
    execl("/bin/sh", "sh", "-c", "sh -c 'echo $$'; exit 7", NULL);
}

static void fill_stderr(void)
{
    static char page[4096];
    for (int left = fcntl(STDERR_FILENO, F_GETPIPE_SZ); left > 0; left -= (int)sizeof page)
        CHECK(write(STDERR_FILENO, page, sizeof page) == sizeof page);
}

static void exit_with_full_stderr(void)
{
    wait_here();
    fill_stderr();
}

/* Before an exec the other threads may run, so the library waits for room as long as it may. */
static void exec_with_full_stderr_and_no_processes(void)
{
    wait_here();
    CHECK(getuid() != 0 || setuid(NOBODY) == 0);
    CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0);
    /* If the new user can't read the library, the shell's loader would block on saying so. */
    CHECK(unsetenv("LD_PRELOAD") == 0);
    fill_stderr();
    execl("/bin/sh", "sh", "-c", "exit 7", NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"exit-with-threads", exit_with_threads},
        {"die-with-threads", die_with_threads},
        {"undumpable", exit_undumpable},
        {"ptrace-kills", exit_where_ptrace_kills},
        {"kill", by_kill},
        {"killpg", by_killpg},
        {"sigqueue", by_sigqueue},
        {"pthread_kill", by_pthread_kill},
        {"tgkill", by_tgkill},
        {"blocked-kill", by_blocked_kill},
        {"raw-kill", by_raw_kill},
        {"raise-again", clean_up_and_raise},
        {"uninterruptible", wait_uninterruptibly},
        {"supervise", supervise},
        {"new-pid-namespace", exec_in_new_pid_namespace},
        {"full-stderr", exit_with_full_stderr},
        {"no-processes", exec_with_full_stderr_and_no_processes},
    };
    CHECK(argc == 2);
    main_thread = pthread_self();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return STATUS;
}
