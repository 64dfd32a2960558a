#include "preload/exit/reporter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/common/formats.h"
#include "preload/base/invocation.h"
#include "preload/base/os.h"
#include "preload/base/settings.h"
#include "preload/elf/path.h"
#include "preload/exit/mapped_capture.h"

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

const char *reporter_run(struct destination to, uint64_t deadline_ns, bool waits)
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
