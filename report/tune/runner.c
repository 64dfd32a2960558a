/* Runs one command to its end with its output hidden, and watches for signals meanwhile. */
#include "report/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/display.h"

enum {
    GRACE_NS = 1000 * MILLISECOND, /* between SIGTERM and SIGKILL */
    OUTPUT_KEPT_BYTES = 1 << 20,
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

bool runner_open(struct runner *runner, char **command, struct load *load)
{
    int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler == SIG_IGN) /* under nohup */
        signals[2] = SIGTERM;

    *runner =
        (struct runner){.command = command, .load = load, .signal_fd = signals_block(signals)};
    if (runner->signal_fd < 0)
        return false;
    int errors = memfd_create("output", MFD_CLOEXEC),
        nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    runner->streams[STDIN_FILENO] = open_input(runner);
    runner->streams[STDOUT_FILENO] = load ? errors : nothing;
    runner->streams[STDERR_FILENO] = errors;
    runner->server_streams[STDIN_FILENO] = nothing;
    runner->server_streams[STDOUT_FILENO] = runner->server_streams[STDERR_FILENO] =
        memfd_create("server output", MFD_CLOEXEC);
    /* A server that detaches stays our child, so that it can be stopped. */
    runner->inherited_children = children_list(NULL);
    prctl(PR_SET_CHILD_SUBREAPER, load != NULL);
    if (MIN(MIN(errors, nothing),
            MIN(runner->streams[STDIN_FILENO], runner->server_streams[STDERR_FILENO])) >= 0)
        return true;
    print_notice("cannot open the command's streams: %s", g_strerror(errno));
    return false;
}

bool runner_is_stopped(struct runner *runner)
{
    for (struct signalfd_siginfo info; signals_read(runner->signal_fd, &info);) {
        if (info.ssi_signo != SIGCHLD && !runner->stop_signal)
            runner->stop_signal = (int)info.ssi_signo;
    }
    return runner->stop_signal || runner->failure_status;
}

bool runner_wait(struct runner *runner, pid_t pid, uint64_t deadline_ns)
{
    bool was_stopped = runner->stop_signal;

    while (runner_is_stopped(runner) == was_stopped && !child_has_ended(pid, WNOHANG, NULL)) {
        uint64_t now = monotonic_ns();
        if (deadline_ns && now >= deadline_ns)
            return false;
        trace_sleep(runner->trace, runner->signal_fd,
                    deadline_ns ? (int)MIN((deadline_ns - now) / MILLISECOND + 1, INT_MAX) : -1);
    }
    return child_has_ended(pid, WNOHANG, NULL);
}

char *output_take(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END), start = MAX(size - OUTPUT_KEPT_BYTES, 0);
    g_autofree char *bytes = g_malloc0((size_t)MAX(size - start, 0) + 1);
    ssize_t got = pread(fd, bytes, (size_t)MAX(size - start, 0), start);

    if (ftruncate(fd, 0) == 0)
        lseek(fd, 0, SEEK_SET);
    return g_strchomp(g_utf8_make_valid(bytes, MAX(got, 0)));
}

pid_t runner_start(struct runner *runner, char **command, char **environment, const int streams[3])
{
    if (runner_is_stopped(runner))
        return -1;
    if (runner->input_start >= 0)
        lseek(STDIN_FILENO, runner->input_start, SEEK_SET);
    pid_t pid = child_start(command, environment, streams);
    if (pid < 0)
        runner->failure_status = pid == -STATUS_OWN_FAILURE ? STATUS_FAILED : -pid;
    return pid;
}

void runner_finish(struct runner *runner, pid_t pid, uint64_t start_ns, uint64_t limit_ns,
                   struct trial *trial)
{
    trial->timed_out = !runner_wait(runner, pid, limit_ns ? start_ns + limit_ns : 0);
    trial->wall_ns = monotonic_ns() - start_ns;
    if (trial->timed_out) {
        kill(-pid, SIGTERM);
        runner_wait(runner, pid, monotonic_ns() + GRACE_NS);
    }
    kill(-pid, SIGKILL);
}

int runner_reap(const struct runner *runner, pid_t pid, struct trial *trial)
{
    struct rusage usage = {0};
    int status = 0;

    if (runner->trace)
        status = trace_reap(runner->trace, pid, &usage);
    else
        wait4(pid, &status, 0, &usage);
    trial->cpu_ns += timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    keep_max(&trial->peak_bytes, (uint64_t)usage.ru_maxrss * BYTES_PER_KIB);
    return status;
}

const char *text_with_last_line(const char *text, const char *output)
{
    enum {
        LINE_MAX_CHARACTERS = 200
    };
    const char *line = strrchr(output, '\n') ? strrchr(output, '\n') + 1 : output;

    return *line ? intern_printf("%s (\"%.*s\")", text, LINE_MAX_CHARACTERS, line) : text;
}
