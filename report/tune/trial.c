/* Runs the command once with its output hidden, and measures it. */
#include "report/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/display.h"

enum {
    GRACE_NS = 1000 * MILLISECOND, /* between SIGTERM and SIGKILL */
    LAST_LINE_MAX = 200,
    BYTES_PER_KIB = 1024,
};

/* A file can be read again and again. A pipe or a terminal would feed only the first run. */
static int open_input(struct runner *runner)
{
    struct stat input;
    bool known = fstat(STDIN_FILENO, &input) == 0;
    runner->input_start = known && S_ISREG(input.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    if (known && S_ISFIFO(input.st_mode))
        print_notice("a pipe can be read only once, so the command gets no input; use < FILE");
    return runner->input_start >= 0 ? STDIN_FILENO : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

bool runner_open(struct runner *runner, char **command)
{
    int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler == SIG_IGN) /* under nohup */
        signals[2] = SIGTERM;

    *runner = (struct runner){.command = command, .signal_fd = signals_block(signals)};
    if (runner->signal_fd < 0)
        return false;
    runner->streams[STDIN_FILENO] = open_input(runner);
    runner->streams[STDOUT_FILENO] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    runner->streams[STDERR_FILENO] = memfd_create("stderr", MFD_CLOEXEC);
    for (size_t i = 0; i < G_N_ELEMENTS(runner->streams); i++) {
        if (runner->streams[i] < 0) {
            print_notice("cannot open the command's streams: %s", g_strerror(errno));
            return false;
        }
    }
    return true;
}

static bool is_stopped(struct runner *runner)
{
    for (struct signalfd_siginfo info; signals_read(runner->signal_fd, &info);) {
        if (info.ssi_signo != SIGCHLD && !runner->stop_signal)
            runner->stop_signal = (int)info.ssi_signo;
    }
    return runner->stop_signal || runner->failure_status;
}

/* Leaves the child a zombie, so that its process group's id can't be reused before we signal it. */
static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == pid;
}

/* Returns whether it ended before the deadline (0 for none) and before any new interruption. */
static bool wait_for_child(struct runner *runner, struct trace *trace, pid_t pid,
                           uint64_t deadline_ns)
{
    bool was_stopped = runner->stop_signal;
    while (is_stopped(runner) == was_stopped && !has_ended(pid)) {
        uint64_t now = monotonic_ns();
        if (deadline_ns && now >= deadline_ns)
            return false;
        trace_sleep(trace, runner->signal_fd,
                    deadline_ns ? (int)MIN((deadline_ns - now) / MILLISECOND + 1, INT_MAX) : -1);
    }
    return has_ended(pid);
}

static const char *take_last_line(int fd)
{
    char tail[LAST_LINE_MAX + 1] = "";
    off_t size = lseek(fd, 0, SEEK_END);
    if (pread(fd, tail, LAST_LINE_MAX, MAX(size - LAST_LINE_MAX, 0)) < 0 || ftruncate(fd, 0) != 0)
        return NULL;
    lseek(fd, 0, SEEK_SET);
    const char *newline = strrchr(g_strchomp(tail), '\n');
    return intern_string(newline ? newline + 1 : tail);
}

static bool run_once(struct runner *runner, char **environment, struct trace *trace,
                     struct trial *trial)
{
    if (is_stopped(runner))
        return false;
    if (runner->input_start >= 0)
        lseek(STDIN_FILENO, runner->input_start, SEEK_SET);
    uint64_t start_ns = monotonic_ns();
    pid_t pid = child_start(runner->command, environment, runner->streams);
    if (pid < 0) {
        runner->failure_status = pid == -STATUS_OWN_FAILURE ? STATUS_FAILED : -pid;
        return false;
    }

    bool ended =
        wait_for_child(runner, trace, pid, runner->timeout_ns ? start_ns + runner->timeout_ns : 0);
    *trial = (struct trial){.timed_out = !ended, .wall_ns = monotonic_ns() - start_ns};
    if (!ended) {
        kill(-pid, SIGTERM);
        wait_for_child(runner, trace, pid, monotonic_ns() + GRACE_NS);
    }
    kill(-pid, SIGKILL);

    struct rusage usage = {0};
    if (trace) {
        trace->pid = pid;
        trace->start_ns = start_ns;
        trace->end_ns = start_ns + trial->wall_ns;
        trial->wait_status = trace_reap(trace, pid, &usage);
        trace_finish(trace);
    } else {
        wait4(pid, &trial->wait_status, 0, &usage);
    }
    trial->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    trial->peak_bytes = (uint64_t)usage.ru_maxrss * BYTES_PER_KIB;
    trial->last_error_line = take_last_line(runner->streams[STDERR_FILENO]);
    return !runner->stop_signal;
}

bool trial_time(struct runner *runner, char **environment, struct trial *trial)
{
    return run_once(runner, environment, NULL, trial);
}

/* Reads the captures in a child process. A command's peak memory starts at its parent's size, so
 * reading debug information in this process would inflate the figure of every later run. */
static void diagnose(struct runner *runner, struct trace *trace, struct diagnosis *diagnosis)
{
    struct diagnosis *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = shared == MAP_FAILED ? -1 : fork();
    if (pid == 0) {
        diagnosis_make(shared, trace);
        _exit(0);
    }
    if (pid > 0) {
        if (!wait_for_child(runner, NULL, pid, 0))
            kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        if (shared->valid)
            *diagnosis = *shared;
    }
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    if (!diagnosis->valid && !runner->stop_signal) {
        print_notice("cannot make a report of the traced run. See what 'heapjam run' says");
        runner->failure_status = STATUS_FAILED;
    }
}

bool trial_trace(struct runner *runner, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis)
{
    struct trace trace;
    struct trace_options options = {.command = runner->command, .release_stack = release_stack};
    GError *error = NULL;
    if (!trace_open(&trace, &options, environment, &error)) {
        runner->failure_status = print_failure(error);
        return false;
    }
    if (run_once(runner, trace.environment, &trace, trial))
        diagnose(runner, &trace, diagnosis);
    trace_close(&trace, false);
    return !is_stopped(runner);
}
