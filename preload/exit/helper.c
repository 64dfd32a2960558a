/* Writes the report from a helper process. */
#include "preload/exit/exit.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/common/variables.h"
#include "preload/base/invocation.h"
#include "preload/base/proc.h"
#include "preload/base/settings.h"
#include "preload/base/valgrind.h"
#include "preload/state/state.h"

/* Stopping the host's other threads for good while its last report is made. Without heapjam they
 * would be dead by then, so they must not print, crash on what was destroyed, or exit.
 *
 * A signal would need room on each thread's stack, so the helper process uses ptrace instead. */

static bool kernel_is_before(uint64_t major, uint64_t minor)
{
    static struct utsname system;
    const char *release = system.release;

    SYSCALL(uname, &system);
    uint64_t found = text_read_number(&release, 10);
    release += *release == '.';
    return found < major || (found == major && text_read_number(&release, 10) < minor);
}

/* In the host, before it starts the helper. Returns false if ptrace must not be tried. */
static bool park_allow(void)
{
    if (!SECCOMP_ALLOWS(ptrace, PTRACE_GETREGSET) || !SECCOMP_ALLOWS(ptrace, PTRACE_SEIZE))
        return false;
    /* An unknown seccomp filter may kill the helper for calling ptrace. Before Linux 5.16, that
     * also kills every process that shares its memory. */
    if (SYSCALL(prctl, PR_GET_SECCOMP) > 0 && kernel_is_before(5, 16))
        return false;
    /* Yama lets a process trace its parent only if that has named it, or an ancestor of it. */
    SYSCALL(prctl, PR_SET_PTRACER, SYSCALL(getpid));
    return true;
}

/* In a /proc of another pid namespace, the host's number would be some other process's. */
static bool proc_has_our_numbers(void)
{
    char self[16] = {0};
    const char *number = self;

    SYSCALL(readlinkat, AT_FDCWD, "/proc/self", self, sizeof self - 1);
    return (long)text_read_number(&number, 10) == SYSCALL(getpid);
}

/* Returns true if the thread was running until now. One that can't be traced is exiting. */
static bool stop_thread(long thread, unsigned count)
{
    (void)count;
    if (SYSCALL(ptrace, PTRACE_SEIZE, thread) != 0)
        return false;
    SYSCALL(ptrace, PTRACE_INTERRUPT, thread);
    return true;
}

/* In the helper. Stops every thread of the host but `ending_thread`, which is waiting for the
 * helper. Returns false if the system refuses, as it does under a debugger. */
static bool park_begin(long host, long ending_thread)
{
    char path[32];
    struct text text = TEXT_IN(path);

    /* This only tests the permission: a thread that is seized runs on, and is not seized again. */
    if (!proc_has_our_numbers() || SYSCALL(ptrace, PTRACE_SEIZE, ending_thread) != 0)
        return false;
    text_add(&text, "/proc/%lu/task", host);
    long stopped = threads_visit(path, stop_thread, UINT_MAX);
    /* Each of them may have started another meanwhile. */
    while (stopped > 0 && threads_visit(path, stop_thread, UINT_MAX) > 0)
        continue;
    return stopped >= 0;
}

/* In the helper, before it exits. It keeps those threads from running again afterwards. */
static void park_finish(void)
{
    signal_mask all = ~(signal_mask)0;
    int status = 0;

    for (long thread; (thread = SYSCALL(wait4, -1, &status, WNOHANG | __WALL, NULL)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;
        SYSCALL(ptrace, PTRACE_SETSIGMASK, thread, sizeof all, &all);
        arch_divert_to_sleep(thread);
        SYSCALL(ptrace, PTRACE_DETACH, thread);
    }
}

/* Running `heapjam`, which puts names to the table where libdw and its heap can't harm the host. */

enum {
    LOG_FD = 3,
    PIPE_BYTES = 1 << 20, /* enough for most captures, so that handing one over takes no time */
};

/* In a build tree, and where it is installed. */
static const char *const places[] = {"heapjam", HEAPJAM_LIBDIR_TO_BINDIR "/heapjam"};

static char library_path[PATH_MAX];

/* Shared with the child, until it execs. */
static struct {
    struct destination to;
    uint64_t own_deadline_ns; /* 0 if the helper keeps the time */
    int input;
    long error;
    alignas(16) char stack[16 << 10];
} child;

void reporter_locate(const struct object *heapjam)
{
    struct text path = TEXT_IN(library_path);
    object_real_path(heapjam, &path);
}

static void add_option(const char ***next, const char *name, const char *value)
{
    *(*next)++ = name;
    if (value)
        *(*next)++ = value;
}

static int become_reporter(void)
{
    char top[24], path[PATH_MAX + 64];
    const char *arguments[12] = {"heapjam", "exit-report"};
    const char **next = arguments + 2;
    const char *environment[] = {invocation.no_colour ? "NO_COLOR=1" : "NO_COLOR=",
                                 *invocation.terminal ? invocation.terminal : NULL, NULL};
    struct text text = TEXT_IN(top);

    text_add(&text, "%lu", settings.top);
    add_option(&next, "--format", format_name(settings.format));
    add_option(&next, "--sort", sort_names[settings.sort]);
    if (settings.top)
        add_option(&next, "--top", top);
    if (!child.to.summary)
        add_option(&next, "--quiet", NULL);

    if (child.own_deadline_ns)
        os_alarm_at(child.own_deadline_ns);
    SYSCALL(setpgid, 0, 0);
    SYSCALL(dup3, child.input, STDIN_FILENO, 0);
    if (child.to.log >= 0) {
        add_option(&next, "--log", child.to.log_name);
        SYSCALL(dup3, child.to.log, LOG_FD, 0);
        SYSCALL(fcntl, LOG_FD, F_SETFD, 0);
    }
    child.error = -ENOENT;
    for (size_t i = 0; i < LENGTH(places); i++) {
        text = TEXT_IN(path);
        text_add_bytes(&text, library_path, (size_t)(text_file_name(library_path) - library_path));
        text_add(&text, "%s", places[i]);
        long failure = child.error;
        child.error = 0;
        long error = SYSCALL(execve, path, arguments, environment);
        child.error = error == -ENOENT ? failure : error;
    }
    return 1;
}

static const char *wait_for_reporter(long pid, uint64_t deadline)
{
    signal_mask child_ended = SIGNAL_BIT(SIGCHLD);
    int status = 0;

    while (SYSCALL(wait4, pid, &status, WNOHANG, NULL) == 0) {
        uint64_t now = os_clock_ns(CLOCK_MONOTONIC);
        if (now >= deadline) {
            SYSCALL(kill, -pid, SIGKILL);
            SYSCALL(wait4, pid, NULL, 0, NULL);
            return "the heapjam program did not finish in 10 s";
        }
        struct timespec left = os_timespec(deadline - now);
        SYSCALL(rt_sigtimedwait, &child_ended, NULL, &left, sizeof child_ended);
    }
    if (child.error == -ENOENT)
        return "the heapjam program is not beside the library, or in its installation's bin";
    if (child.error)
        return "the heapjam program could not be started";
    return status ? "the heapjam program failed" : NULL;
}

/* For the helper only. Starts `heapjam`, and hands it the table. It is killed at the monotonic
 * deadline. Unless `waits` is set, it is left to finish alone. Returns NULL, or in words why there
 * is no report. */
static const char *reporter_run(struct destination to, uint64_t deadline_ns, bool waits)
{
    int pipe[2] = {-1, -1};

    if (SYSCALL(pipe2, pipe, O_CLOEXEC) < 0)
        return "there was no descriptor to spare";
    SYSCALL(fcntl, pipe[1], F_SETFL, O_NONBLOCK);
    SYSCALL(fcntl, pipe[1], F_SETPIPE_SZ, PIPE_BYTES);
    child.to = to;
    child.own_deadline_ns = waits ? 0 : deadline_ns;
    child.input = pipe[0];
    long pid = arch_clone(become_reporter, CLONE_VM | CLONE_VFORK | SIGCHLD,
                          child.stack + sizeof child.stack);
    SYSCALL(close, pipe[0]);
    int error = pid < 0 ? 0 : capture_write(pipe[1], deadline_ns);
    SYSCALL(close, pipe[1]);
    if (pid < 0)
        return "no process could be started";
    return waits || error || child.error ? wait_for_reporter(pid, deadline_ns) : NULL;
}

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
    if (!*settings.log || !(settings.log_is_set || session.has_waited || table_cpu_matters(0)))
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

/* After unshare(CLONE_NEWPID), the first child is process 1 there, and its exit ends
 * the namespace. */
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
