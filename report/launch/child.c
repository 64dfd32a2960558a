/* Starts the user's command, and waits for it and for signals. */
#include "report/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/display.h"

static struct {
    sigset_t mask;
    sighandler_t on_child, on_pipe, on_file_size;
} inherited;

void fill_closed_descriptors(int last, int access)
{
    for (int fd = 0; fd <= last; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", access | O_CLOEXEC);
}

int signals_block(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    sigprocmask(SIG_BLOCK, &set, &inherited.mask);
    /* With SIGCHLD ignored, the kernel would throw the command's status away. */
    inherited.on_child = signal(SIGCHLD, SIG_DFL);
    inherited.on_pipe = signal(SIGPIPE, SIG_IGN);
    inherited.on_file_size = signal(SIGXFSZ, SIG_IGN);

    fill_closed_descriptors(STDERR_FILENO, O_RDWR);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        print_notice("cannot wait for signals: %s", g_strerror(errno));
    return fd;
}

bool signals_read(int fd, struct signalfd_siginfo *info)
{
    return read(fd, info, sizeof *info) == sizeof *info;
}

void signals_exit_by(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    /* A core dump of this process would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(signal_number);
    _exit(STATUS_SIGNAL_BASE + signal_number); /* process 1 can't kill itself */
}

/* Returns only if it failed, with errno set. */
static void exec_command(char *const *command, char *const *environment, const int streams[3])
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (streams) {
        setsid();
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            dup2(streams[fd], fd);
    }
    signal(SIGCHLD, inherited.on_child);
    signal(SIGPIPE, inherited.on_pipe);
    signal(SIGXFSZ, inherited.on_file_size);
    sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
    execvpe(command[0], command, environment);
}

static int explain_exec_failure(const char *name, int cause)
{
    g_autofree char *found = g_find_program_in_path(name);
    const char *hint = "";
    if (cause == ENOENT && found)
        hint = ". The file is there, so its interpreter is missing";
    else if (cause == ENOENT && !strchr(name, '/') && access(name, X_OK) == 0)
        hint = ". It is not on the PATH: put ./ before its name";
    print_notice("cannot run '%s': %s%s", name, g_strerror(cause), hint);
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

pid_t child_start(char *const *command, char *const *environment, const int streams[3])
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    int cause = errno;
    if (pid == 0) {
        exec_command(command, environment, streams);
        cause = errno;
        _exit(write(ends[1], &cause, sizeof cause) < 0 ? STATUS_OWN_FAILURE : STATUS_CANNOT_RUN);
    }

    close(ends[1]);
    if (pid < 0) {
        print_notice("cannot start a process: %s", g_strerror(cause));
        pid = -STATUS_OWN_FAILURE;
    } else if (read(ends[0], &cause, sizeof cause) == sizeof cause) {
        waitpid(pid, NULL, 0);
        pid = -explain_exec_failure(command[0], cause);
    }
    close(ends[0]);
    return pid;
}

bool child_has_ended(pid_t pid, int flags, int *wait_status)
{
    siginfo_t info = {0};
    bool has_ended =
        waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT | flags) != 0 || info.si_pid == pid;

    if (wait_status)
        *wait_status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
    return has_ended;
}

static bool has_pid(const GArray *pids, pid_t wanted)
{
    array_for_each(const pid_t, pid, pids)
        if (*pid == wanted)
            return true;
    return false;
}

GArray *children_list(const GArray *except)
{
    g_autofree char *list = NULL;

    if (!g_file_get_contents("/proc/thread-self/children", &list, NULL, NULL))
        return NULL;
    GArray *children = array_new(pid_t);
    for (const char *at = list; proc_number(at, 0); at = proc_field(at, 1)) {
        pid_t pid = (pid_t)proc_number(at, 0);
        if (!except || !has_pid(except, pid))
            g_array_append_val(children, pid);
    }
    return children;
}

const char *child_describe_ending(int wait_status)
{
    if (WIFEXITED(wait_status))
        return intern_printf("exited with status %d", WEXITSTATUS(wait_status));
    const char *name = sigabbrev_np(WTERMSIG(wait_status));
    return name ? intern_printf("was killed by SIG%s", name)
                : intern_printf("was killed by signal %d", WTERMSIG(wait_status));
}
