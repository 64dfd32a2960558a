#include "preload/exit/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/pattern.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/base/warn.h"
#include "preload/state/session.h"

enum {
    NAME_TRIES = 10000,
    OPEN_FLAGS = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK,
};

static bool is_shared_name(const char *pattern)
{
    return *pattern && !pattern_has_pid(pattern);
}

void output_file_export_run_start(char **original)
{
    static char entry[48];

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

static bool choose_name(struct output_file *output, const char *pattern, unsigned attempt)
{
    struct text path = TEXT_IN(output->path);
    if (pattern[0] != '/')
        text_add(&path, "%s/", invocation.directory);
    output->shown = output->path + path.length;
    pattern_expand(&path, pattern,
                   &(struct pattern_values){session.pid, invocation.program, session.host},
                   attempt);
    return !path.cut;
}

static bool may_replace(const struct output_file *output, const struct stat *file)
{
    /* Our own report from before an exec that failed. */
    if (file->st_ino == output->inode)
        return true;
    /* A hard link or another user's file is a trap, or at least not ours to empty. */
    if (file->st_nlink != 1 || file->st_uid != (uid_t)SYSCALL(geteuid))
        return false;
    return (uint64_t)file->st_mtim.tv_sec * SECOND + (uint64_t)file->st_mtim.tv_nsec < settings.run;
}

/* Returns a descriptor, -EEXIST if the name is taken, or another error. */
static long claim(struct output_file *output)
{
    long fd = SYSCALL(openat, AT_FDCWD, output->path, OPEN_FLAGS | O_CREAT | O_EXCL, 0666);
    bool created = fd >= 0;
    if (fd == -EEXIST) {
        fd = SYSCALL(openat, AT_FDCWD, output->path, OPEN_FLAGS);
        if (fd == -ELOOP)
            warn("%s is a symbolic link, which heapjam never follows; it uses another name",
                 output->shown);
        if (fd == -ELOOP || fd == -EACCES || fd == -ETXTBSY || fd == -ENOENT)
            return -EEXIST;
    }
    if (fd < 0)
        return fd;

    bool locked = SYSCALL(flock, fd, LOCK_EX | LOCK_NB) != -EWOULDBLOCK;
    /* Whoever has the lock on a file this new is only looking, and will find it dated. */
    for (unsigned i = 0; created && !locked && i < 1000; i++) {
        os_sleep(MILLISECOND);
        locked = SYSCALL(flock, fd, LOCK_EX | LOCK_NB) != -EWOULDBLOCK;
    }
    struct stat file = {0};
    SYSCALL(fstat, fd, &file);
    if (!S_ISREG(file.st_mode)) {
        SYSCALL(fcntl, fd, F_SETFL, 0);
        return fd;
    }
    if (!locked || (created ? file.st_size != 0 : !may_replace(output, &file))) {
        SYSCALL(close, fd);
        return -EEXIST;
    }
    SYSCALL(ftruncate, fd, 0);
    output_file_set_time((int)fd);
    output->inode = file.st_ino;
    return fd;
}

int output_file_open(struct output_file *output, const char *pattern, const char *what)
{
    long fd = -EEXIST;
    for (unsigned attempt = 0; fd == -EEXIST && attempt < NAME_TRIES; attempt++)
        fd = choose_name(output, pattern, attempt) ? claim(output) : -ENAMETOOLONG;
    if (fd < 0)
        warn("cannot write the %s %s: %s", what, output->path, os_error(fd));
    return (int)fd;
}

void output_file_set_time(int fd)
{
    struct timespec now = os_timespec(os_clock_ns(CLOCK_REALTIME));
    struct timespec times[] = {now, now};
    SYSCALL(utimensat, fd, NULL, times, 0);
}
