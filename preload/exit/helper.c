#include "preload/exit/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/base/invocation.h"
#include "preload/base/own_stack.h"
#include "preload/base/settings.h"
#include "preload/exit/mapped_capture.h"
#include "preload/exit/output_file.h"
#include "preload/exit/park.h"
#include "preload/exit/plain_report.h"
#include "preload/exit/reporter.h"
#include "preload/exit/table_totals.h"
#include "preload/state/session.h"

/* From the start of the ending: when `heapjam` is killed, when writes stop waiting for room, and
 * when the helper is killed. */
#define REPORTER_LIMIT_NS (10 * SECOND)
#define WRITING_LIMIT_NS (ENDING_LIMIT_NS - 1500 * MILLISECOND)
#define HELPER_LIMIT_NS (ENDING_LIMIT_NS - 500 * MILLISECOND)

static struct report_job job;
static long ending_thread;
static bool may_park;
static bool others_run; /* threads that should be dead already, so nothing may take long */
static bool has_opened_log;

static struct output_file log_file;
static alignas(16) char stack[64 << 10];

static void open_log(struct destination *to)
{
    static uint32_t log_session;

    /* With nothing to show, only a log that was asked for is worth a file. */
    if (!*settings.log || !(settings.log_is_set || session.has_waited || table_kernel_matters()))
        return;
    /* This name is a symbolic link, which output_file_open() would not follow. */
    if (strcmp(settings.log, "/dev/stderr") == 0) {
        to->log_name = settings.log;
        if (stderr_is_original())
            to->log = (int)SYSCALL(fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
        return;
    }
    /* A forked child must not take its parent's log for its own. */
    if (log_session != session.id)
        log_file.inode = 0;
    log_session = session.id;
    to->log = output_file_open(&log_file, settings.log, false);
    to->log_name = log_file.shown;
    to->log_is_ours = to->log >= 0 && log_file.inode;
}

/* `obstacle` says why `heapjam` can't be run, or is NULL. */
static void write_report(const char *obstacle)
{
    struct destination to = {.summary = !settings.quiet && stderr_is_original(),
                             .log = -1,
                             .deadline_ns = job.start_ns + (others_run ? 0 : WRITING_LIMIT_NS)};

    has_opened_log = true;
    open_log(&to);
    if (to.summary || to.log >= 0) {
        if (!obstacle)
            obstacle = reporter_run(to, job.start_ns + REPORTER_LIMIT_NS, !others_run);
        if (obstacle)
            plain_report_write(to, obstacle);
    }
    if (to.log_is_ours)
        output_file_set_time(to.log);
    if (to.log >= 0)
        SYSCALL(close, to.log);
    if (job.compacts)
        mapped_capture_compact();
}

/* `heapjam` must inherit none of the host's other files, and ours must not land on 0, 1 or 2. */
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
    /* qemu-user makes this clone a fork, which leaves no table. */
    if (!session.collector)
        return 0;

    arch_default_signal(SIGALRM);
    arch_default_signal(SIGCHLD);
    os_restore_signals(~SIGNAL_BIT(SIGALRM));
    os_alarm_at(job.start_ns + HELPER_LIMIT_NS);
    /* If the host is killed meanwhile, we must not keep its memory and its program's file. */
    SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL);
    /* If a filter kills us, a core dump would hold the host's memory. This limit, unlike 0, also
     * prevents one that is piped to a program. */
    SYSCALL(prlimit64, 0, RLIMIT_CORE, (&(struct rlimit){1, 1}), NULL);
    keep_only_stderr();

    bool has_parked = may_park && park_begin(session.pid, ending_thread);
    if (has_parked)
        others_run = false;
    /* When the first process of a pid namespace ends, so does one that was left to finish alone. */
    write_report(others_run && session.pid == 1 ? "the program's threads could not be stopped"
                                                : NULL);
    if (has_parked)
        park_finish();
    return 0;
}

static void write_report_in_host(void *unused)
{
    (void)unused;
    write_report("no process could be started");
    os_discard_write_signal(-EPIPE);
    os_discard_write_signal(-EFBIG);
}

/* After unshare(CLONE_NEWPID), the first child is process 1 there, and its exit ends the namespace.
 */
static NOINLINE bool children_get_another_pid_namespace(void)
{
    struct stat file = {0};

    if (SYSCALL(newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid", &file) != 0)
        return false;
    ino_t own = file.st_ino;
    return SYSCALL(newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", &file) != 0 ||
           file.st_ino != own;
}

/* These are the calls that it can't do without, or that pass no check. `heapjam` inherits the
 * filter too, and may die of it. */
static bool filter_allows_helper(void)
{
    static const long needed[] = {SYS_wait4,  SYS_exit,  SYS_rt_sigaction,    SYS_setitimer,
                                  SYS_openat, SYS_close, SYS_rt_sigprocmask,  SYS_prlimit64,
                                  SYS_dup3,   SYS_ppoll, SYS_rt_sigtimedwait, SYS_kill};

    for (size_t i = 0; i < LENGTH(needed); i++)
        if (!seccomp_allows(needed[i], (const long[6]){0}))
            return false;
    return SECCOMP_ALLOWS(clone, CLONE_VM | CLONE_VFORK) &&
           SECCOMP_ALLOWS(clone, CLONE_VM | CLONE_VFORK | SIGCHLD);
}

/* Returns false if the helper could not be started, or was killed before it wrote anything. */
static bool run_helper(void)
{
    has_opened_log = false;
    long pid = arch_clone(helper_main, CLONE_VM | CLONE_VFORK, stack + sizeof stack);
    if (pid >= 0)
        SYSCALL(wait4, pid, NULL, __WCLONE, NULL);
    return has_opened_log;
}

void helper_run(struct report_job requested)
{
    job = requested;
    ending_thread = SYSCALL(gettid);
    others_run = job.is_last_act && os_count_threads() != 1;

    /* valgrind would print its own report for the helper too. */
    if (!valgrind_is_running() && filter_allows_helper() && !children_get_another_pid_namespace()) {
        may_park = others_run && park_allow();
        if (may_park && run_helper())
            return;
        may_park = false;
        if (run_helper())
            return;
    }
    own_stack_call(write_report_in_host, NULL, stack, sizeof stack);
}
