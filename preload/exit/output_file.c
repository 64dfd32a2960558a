/* Opening a log or a capture. */
#include "preload/exit/exit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/claim.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/state/state.h"

static struct file_identity original_stdout;

static bool is_shared_name(const char *pattern)
{
    return *pattern && !pattern_has(pattern, 'p');
}

void output_file_export_run_start(char **original)
{
    static char entry[48];
    struct stat file = {0};

    SYSCALL(fstat, STDOUT_FILENO, &file);
    original_stdout = file_identity_of(&file);
    if (settings.run || !environ ||
        (!is_shared_name(settings.log) && !is_shared_name(settings.capture)))
        return;
    settings.run = session_start_realtime_ns();
    struct text text = TEXT_IN(entry);
    text_add(&text, VARIABLE_RUN "=%lu", settings.run);

    size_t count = 0;
    while (environ[count])
        count++;
    /* Some programs look for the auxiliary vector behind the environment, so it comes along. */
    size_t tail = 1;
    if (environ == original)
        while (tail += 2, environ[count + tail - 2])
            continue;
    long copy = SYSCALL(mmap, NULL, (count + 1 + tail) * sizeof *environ, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy < 0)
        return;
    char **entries = memcpy((void *)copy, environ, count * sizeof *environ);
    entries[count] = entry;
    memcpy(&entries[count + 1], &environ[count], tail * sizeof *environ);
    environ = entries;
}

/* The log is opened in a process that has closed the host's descriptors, so /proc is asked. */
static void note_streams(struct file_identity *next)
{
    *next++ = original_stdout;
    *next++ = (struct file_identity){invocation.stderr_device, invocation.stderr_inode};
    for (unsigned fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        char path[32];
        struct stat file = {0};
        struct text text = TEXT_IN(path);
        text_add(&text, "/proc/%u/fd/%u", session.pid, fd);
        if (SYSCALL(newfstatat, AT_FDCWD, path, &file, 0) < 0)
            SYSCALL(fstat, fd, &file);
        *next++ = file_identity_of(&file);
    }
}

/* A pipe is opened for reading too, so that this doesn't wait for a reader. */
static long open_special(const char *path)
{
    struct stat file = {0};
    long fd =
        SYSCALL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return fd;

    /* Another file may have taken its name meanwhile. */
    SYSCALL(fstat, fd, &file);
    if (S_ISREG(file.st_mode) || !claim_trusts_special(&file, (uid_t)SYSCALL(geteuid))) {
        SYSCALL(close, fd);
        return -EEXIST;
    }
    SYSCALL(fcntl, fd, F_SETFL, 0);
    return fd;
}

static void warn_of_other_name(const struct claim *claim, const char *what)
{
    if (*claim->link)
        warn("%s is a symbolic link, which heapjam never follows; it uses another name",
             claim->link);
    if (*claim->kept_as && !settings.quiet)
        warn("the capture in %s has no ending, so it is kept as %s", claim->shown, claim->kept_as);
    if (*claim->spared)
        warn("%s is not heapjam's to replace, so the %s goes to %s", claim->spared, what,
             claim->shown);
}

int output_file_open(struct output_file *output, const char *pattern, bool is_capture)
{
    /* A capture is opened once, before the session begins, and the other files by whichever thread
     * ends it. So there is never a second caller. */
    static struct claim claim;
    const char *what = is_capture ? "capture" : "log";

    claim.call = seccomp_call;
    claim.pattern = pattern;
    claim.values = (struct pattern_values){session.pid, invocation.program, .host = session.host};
    claim.directory = invocation.directory;
    claim.is_capture = is_capture;
    claim.run_start_ns = settings.run;
    claim.own_inode = output->inode;
    note_streams(claim.streams);

    long fd = claim_file(&claim);
    memcpy(output->path, claim.path, strlen(claim.path) + 1);
    output->shown = output->path + (claim.shown - claim.path);
    output->inode = fd < 0 ? 0 : claim.own_inode;
    if (fd >= 0) {
        SYSCALL(ftruncate, fd, 0);
        output_file_set_time((int)fd);
    } else if (fd == CLAIM_IS_SPECIAL) {
        fd = open_special(output->path);
    }
    if (fd < 0)
        warn("cannot write the %s %s: %s", what, output->path,
             fd == -EPERM && seccomp_filter_count ? "the program's seccomp filter forbids that"
                                                  : os_error(fd));
    else
        warn_of_other_name(&claim, what);
    return (int)fd;
}

void output_file_set_time(int fd)
{
    struct timespec now = os_timespec(os_clock_ns(CLOCK_REALTIME));
    struct timespec times[] = {now, now};
    SYSCALL(utimensat, fd, NULL, times, 0);
}
