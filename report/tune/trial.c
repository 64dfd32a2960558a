#include "report/tune/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/terminal.h"
#include "report/launch/child.h"

enum {
    NS_PER_US = 1000,
    NS_PER_MS = 1000000,
    GRACE_NS = 1000 * NS_PER_MS, /* between SIGTERM and SIGKILL */
    LAST_WORDS_MAX = 200,
    BYTES_PER_KIB = 1024,
};

/* A file can be read again and again. A pipe or a terminal would feed only the first run. */
static int open_input(struct bench *bench)
{
    struct stat input;
    bool known = fstat(STDIN_FILENO, &input) == 0;
    bench->input_start = known && S_ISREG(input.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    if (known && S_ISFIFO(input.st_mode))
        print_message("a pipe can be read only once, so the command gets no input; use < FILE");
    return bench->input_start >= 0 ? STDIN_FILENO : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

bool bench_open(struct bench *bench, char **command)
{
    int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler == SIG_IGN) /* under nohup */
        signals[2] = SIGTERM;

    *bench = (struct bench){.command = command, .signal_fd = signals_take(signals)};
    if (bench->signal_fd < 0)
        return false;
    bench->streams[STDIN_FILENO] = open_input(bench);
    bench->streams[STDOUT_FILENO] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bench->streams[STDERR_FILENO] = memfd_create("stderr", MFD_CLOEXEC);
    for (size_t i = 0; i < G_N_ELEMENTS(bench->streams); i++) {
        if (bench->streams[i] < 0) {
            print_message("cannot open the command's streams: %s", g_strerror(errno));
            return false;
        }
    }
    return true;
}

static bool is_stopped(struct bench *bench)
{
    for (struct signalfd_siginfo info; signals_read(bench->signal_fd, &info);) {
        if (info.ssi_signo != SIGCHLD && !bench->interruption)
            bench->interruption = (int)info.ssi_signo;
    }
    return bench->interruption || bench->failure;
}

/* It stays a zombie, which keeps its process group's number from being used again. */
static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == pid;
}

/* Returns whether it ended before the deadline (0 for none) and before any new interruption. */
static bool await(struct bench *bench, struct trace *trace, pid_t pid, uint64_t deadline_ns)
{
    bool was_stopped = bench->interruption;
    while (is_stopped(bench) == was_stopped && !has_ended(pid)) {
        uint64_t now = monotonic_ns();
        if (deadline_ns && now >= deadline_ns)
            return false;
        trace_sleep(trace, bench->signal_fd,
                    deadline_ns ? (int)MIN((deadline_ns - now) / NS_PER_MS + 1, INT_MAX) : -1);
    }
    return has_ended(pid);
}

static const char *take_last_words(int fd)
{
    char tail[LAST_WORDS_MAX + 1] = "";
    off_t size = lseek(fd, 0, SEEK_END);
    if (pread(fd, tail, LAST_WORDS_MAX, MAX(size - LAST_WORDS_MAX, 0)) < 0 || ftruncate(fd, 0) != 0)
        return NULL;
    lseek(fd, 0, SEEK_SET);
    const char *newline = strrchr(g_strchomp(tail), '\n');
    return intern_string(newline ? newline + 1 : tail);
}

static uint64_t ns_of(struct timeval time)
{
    return (uint64_t)(time.tv_sec * G_USEC_PER_SEC + time.tv_usec) * NS_PER_US;
}

static bool run_once(struct bench *bench, char **environment, struct trace *trace,
                     struct trial *trial)
{
    if (is_stopped(bench))
        return false;
    if (bench->input_start >= 0)
        lseek(STDIN_FILENO, bench->input_start, SEEK_SET);
    uint64_t start_ns = monotonic_ns();
    pid_t pid = child_start(bench->command, environment, bench->streams);
    if (pid < 0) {
        bench->failure = pid == -STATUS_OWN_FAILURE ? STATUS_FAILED : -pid;
        return false;
    }

    bool ended = await(bench, trace, pid, bench->timeout_ns ? start_ns + bench->timeout_ns : 0);
    *trial = (struct trial){.overran = !ended, .wall_ns = monotonic_ns() - start_ns};
    if (!ended) {
        kill(-pid, SIGTERM);
        await(bench, trace, pid, monotonic_ns() + GRACE_NS);
    }
    kill(-pid, SIGKILL);

    struct rusage usage = {0};
    wait4(pid, &trial->wait_status, 0, &usage);
    trial->cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
    trial->peak_bytes = (uint64_t)usage.ru_maxrss * BYTES_PER_KIB;
    trial->last_words = take_last_words(bench->streams[STDERR_FILENO]);
    if (trace) {
        trace->pid = pid;
        trace->start_ns = start_ns;
        trace->end_ns = start_ns + trial->wall_ns;
    }
    return !bench->interruption;
}

bool trial_time(struct bench *bench, char **environment, struct trial *trial)
{
    return run_once(bench, environment, NULL, trial);
}

/* In a process of its own: a child's peak memory starts at its parent's size, so had we read debug
 * information here, every later run would seem to need as much. */
static void diagnose(struct bench *bench, struct trace *trace, struct diagnosis *diagnosis)
{
    struct diagnosis *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = shared == MAP_FAILED ? -1 : fork();
    if (pid == 0) {
        diagnosis_make(shared, trace);
        _exit(0);
    }
    if (pid > 0) {
        if (!await(bench, NULL, pid, 0))
            kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        if (shared->made)
            *diagnosis = *shared;
    }
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    if (!diagnosis->made && !bench->interruption) {
        print_message("cannot make a report of the traced run. See what 'heapjam run' says");
        bench->failure = STATUS_FAILED;
    }
}

bool trial_trace(struct bench *bench, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis)
{
    struct trace trace;
    struct trace_options options = {.command = bench->command, .release_stack = release_stack};
    GError *error = NULL;
    if (!trace_open(&trace, &options, environment, &error)) {
        bench->failure = print_failure(error);
        return false;
    }
    if (run_once(bench, trace.environment, &trace, trial))
        diagnose(bench, &trace, diagnosis);
    trace_close(&trace, false);
    return !is_stopped(bench);
}
