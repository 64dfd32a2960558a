#include "preload/exit/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/exit/mapped_capture.h"
#include "preload/exit/output_file.h"
#include "preload/exit/plain_report.h"
#include "preload/exit/reporter.h"
#include "preload/state/session.h"

static struct output_file log_file;
static uint64_t log_session;
static enum ending current_ending;
static alignas(16) char stack[64 << 10];

static int open_log(void)
{
    /* With nothing to show, only a log that was asked for is worth a file. */
    if (!*settings.log || (!session.has_waited && !settings.log_is_set))
        return -1;
    /* This one is a symbolic link, but not one that anybody planted. */
    if (strcmp(settings.log, "/dev/stderr") == 0) {
        log_file.shown = settings.log;
        return stderr_is_original() ? (int)SYSCALL(fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    }
    /* A forked child must not take its parent's log for its own. */
    if (log_session != session.id)
        log_file.inode = 0;
    log_session = session.id;
    return output_file_open(&log_file, settings.log, "log");
}

static void write_report(bool may_start_reporter)
{
    struct destination to = {.summary = !settings.quiet && stderr_is_original(), .log = open_log()};

    to.log_name = log_file.shown;
    if (to.summary || to.log >= 0) {
        const char *failure = may_start_reporter ? reporter_run(to) : "no process could be started";
        if (failure)
            plain_report_write(to, failure);
    }
    if (to.log >= 0) {
        output_file_set_time(to.log);
        SYSCALL(close, to.log);
    }
    if (current_ending == ENDING_EXIT && session.is_mapped)
        mapped_capture_compact();
}

/* A copy of a socket or pipe must not outlast the host, and ours must not land on 0, 1 or 2. */
static void keep_only_stderr(void)
{
    if (SYSCALL(close_range, STDERR_FILENO + 1, ~0U) < 0)
        for (int fd = STDERR_FILENO + 1; fd < 65536; fd++)
            SYSCALL(close, fd);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        /* Node marks its stderr close-on-exec. */
        if (fd == STDERR_FILENO && stderr_is_original() && SYSCALL(fcntl, fd, F_SETFD, 0) == 0)
            continue;
        SYSCALL(close, fd);
        if (SYSCALL(openat, AT_FDCWD, "/dev/null", O_RDWR) < 0)
            SYSCALL(openat, AT_FDCWD, "/", O_PATH);
    }
}

static int helper_main(void)
{
    /* Valgrind makes this clone a fork, which leaves no table. */
    if (!session.collector)
        return 0;

    arch_set_signal(SIGALRM, SIG_DFL);
    arch_set_signal(SIGCHLD, SIG_DFL);
    os_restore_signals(~SIGNAL_BIT(SIGALRM));
    struct itimerval limit = {.it_value.tv_sec = HELPER_LIMIT_NS / SECOND};
    SYSCALL(setitimer, ITIMER_REAL, &limit, NULL);
    keep_only_stderr();
    write_report(true);
    return 0;
}

static void write_report_in_host(void *unused)
{
    (void)unused;
    write_report(false);
    os_discard_write_signal(-EPIPE);
    os_discard_write_signal(-EFBIG);
}

void helper_run(enum ending ending)
{
    bool waits = ending != ENDING_SIGNAL;

    current_ending = ending;
    if (settings.quiet && !*settings.log && !(ending == ENDING_EXIT && session.is_mapped))
        return;
    long pid = arch_clone(helper_main, CLONE_VM | (waits ? CLONE_VFORK : 0), stack + sizeof stack);
    if (pid < 0)
        arch_call_on_stack(write_report_in_host, NULL, stack + sizeof stack);
    else if (waits)
        SYSCALL(wait4, pid, NULL, __WCLONE, NULL);
}
