#include "preload/exit/park.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "collector/common/text.h"
#include "preload/base/os.h"

static bool kernel_is_before(uint64_t major, uint64_t minor)
{
    static struct utsname system;
    const char *release = system.release;

    SYSCALL(uname, &system);
    uint64_t found = text_read_number(&release, 10);
    release += *release == '.';
    return found < major || (found == major && text_read_number(&release, 10) < minor);
}

bool park_allow(void)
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
static bool stop_thread(long thread)
{
    if (SYSCALL(ptrace, PTRACE_SEIZE, thread) != 0)
        return false;
    SYSCALL(ptrace, PTRACE_INTERRUPT, thread);
    return true;
}

/* Returns how many threads were still running. */
static unsigned stop_listed_threads(long directory)
{
    alignas(struct dirent64) char entries[4096];
    unsigned stopped = 0;

    SYSCALL(lseek, directory, 0, SEEK_SET);
    for (long bytes; (bytes = SYSCALL(getdents64, directory, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes;) {
            const struct dirent64 *entry = (const void *)&entries[at];
            const char *name = entry->d_name;
            stopped += stop_thread((long)text_read_number(&name, 10));
            at += entry->d_reclen;
        }
    }
    return stopped;
}

bool park_begin(long host, long ending_thread)
{
    char path[32];
    struct text text = TEXT_IN(path);

    /* This only tests the permission: a thread that is seized runs on, and is not seized again. */
    if (!proc_has_our_numbers() || SYSCALL(ptrace, PTRACE_SEIZE, ending_thread) != 0)
        return false;
    text_add(&text, "/proc/%lu/task", host);
    long directory = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    /* Each of them may have started another meanwhile. */
    while (stop_listed_threads(directory))
        continue;
    SYSCALL(close, directory);
    return true;
}

void park_finish(void)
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
