#include "preload/exit/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/pattern.h"
#include "collector/own_files.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/base/warn.h"
#include "preload/state/session.h"

enum {
    NAME_TRIES = 10000,
    OPEN_FLAGS = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK,
};

struct identity {
    dev_t device;
    ino_t inode;
};

/* What one output_file_open() works with. It is too large for a stack of the host's. */
struct search {
    struct identity streams[4]; /* stdout and stderr, as the host was given them and has them now */
    char spared[PATH_MAX];      /* the first name that had another program's file */
    char other_path[PATH_MAX];
    struct excerpt excerpt;
};

static struct identity original_stdout;

static struct identity identity_of(const struct stat *file)
{
    return (struct identity){file->st_dev, file->st_ino};
}

static bool is_same_file(struct identity identity, const struct stat *file)
{
    return identity.device == file->st_dev && identity.inode == file->st_ino;
}

static bool is_shared_name(const char *pattern)
{
    return *pattern && !pattern_has_pid(pattern);
}

void output_file_export_run_start(char **original)
{
    static char entry[48];
    struct stat file = {0};

    SYSCALL(fstat, STDOUT_FILENO, &file);
    original_stdout = identity_of(&file);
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

/* The log is opened in a process that has closed the host's descriptors, so /proc is asked. */
static void note_streams(struct search *search)
{
    struct identity *next = search->streams;

    *next++ = original_stdout;
    *next++ = (struct identity){invocation.stderr_device, invocation.stderr_inode};
    for (unsigned fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat file = {0};
        struct text path = TEXT_IN(search->other_path);
        text_add(&path, "/proc/%u/fd/%u", session.pid, fd);
        if (SYSCALL(newfstatat, AT_FDCWD, path.string, &file, 0) < 0)
            SYSCALL(fstat, fd, &file);
        *next++ = identity_of(&file);
    }
}

static enum file_content read_content(struct search *search, long fd, const struct stat *file)
{
    struct excerpt *excerpt = &search->excerpt;
    long bytes = file->st_size < EXCERPT_BYTES ? file->st_size : EXCERPT_BYTES;

    for (size_t i = 0; i < LENGTH(search->streams); i++)
        if (is_same_file(search->streams[i], file))
            return CONTENT_FOREIGN;
    excerpt->bytes = (size_t)bytes;
    if (SYSCALL(pread64, fd, excerpt->head, bytes, 0) != bytes ||
        SYSCALL(pread64, fd, excerpt->tail, bytes, file->st_size - bytes) != bytes)
        return CONTENT_FOREIGN;
    return file_content_of(excerpt);
}

/* A hard link or another user's file is a trap, or at least not ours to empty. */
static bool is_only_ours(const struct stat *file)
{
    return S_ISREG(file->st_mode) && file->st_nlink == 1 && file->st_uid == (uid_t)SYSCALL(geteuid);
}

static uint64_t modified_ns_of(const struct stat *file)
{
    return (uint64_t)file->st_mtim.tv_sec * SECOND + (uint64_t)file->st_mtim.tv_nsec;
}

static bool try_lock(long fd)
{
    return SYSCALL(flock, fd, LOCK_EX | LOCK_NB) != -EWOULDBLOCK;
}

/* An earlier_name_examiner. */
static enum earlier_name examine_earlier(const char *path, uint64_t *modified_ns, void *search)
{
    struct stat file = {0};
    long error = SYSCALL(newfstatat, AT_FDCWD, path, &file, AT_SYMLINK_NOFOLLOW);
    if (error == -ENOENT)
        return EARLIER_NAME_FREE;
    long fd = !error && is_only_ours(&file) ? SYSCALL(openat, AT_FDCWD, path, OPEN_FLAGS) : -1;
    if (fd < 0)
        return EARLIER_NAME_FOREIGN;

    bool is_ours =
        try_lock(fd) && read_content(search, fd, &file) == CONTENT_CAPTURE_WITHOUT_ENDING;
    SYSCALL(close, fd);
    *modified_ns = modified_ns_of(&file);
    return is_ours ? EARLIER_NAME_OURS : EARLIER_NAME_FOREIGN;
}

/* Renames a capture that has no ending, and that we have locked. Returns whether it did. */
static bool keep_earlier_capture(const struct output_file *output, struct search *search,
                                 const struct stat *file)
{
    struct text name = TEXT_IN(search->other_path);
    struct stat named = {0};

    /* Another process may have moved it before we got the lock, and put its own in its place. */
    SYSCALL(newfstatat, AT_FDCWD, output->path, &named, AT_SYMLINK_NOFOLLOW);
    if (!is_same_file(identity_of(&named), file) ||
        earlier_name_choose(&name, output->path, examine_earlier, search) == EARLIER_NAME_FOREIGN ||
        SYSCALL(renameat, AT_FDCWD, output->path, AT_FDCWD, name.string) < 0)
        return false;
    if (!settings.quiet)
        warn("the capture in %s has no ending, so it is kept as %s", output->shown,
             name.string + (output->shown - output->path));
    return true;
}

/* For an existing file that we have locked. Returns 0 if it may be emptied, -EEXIST if it must
 * stay, or -ESTALE if it has been moved away. */
static long make_way(const struct output_file *output, struct search *search, long fd,
                     const struct stat *file)
{
    enum file_content content = read_content(search, fd, file);

    if (content == CONTENT_FOREIGN) {
        struct text spared = {.string = search->spared, .capacity = sizeof search->spared};
        if (!*search->spared)
            text_add(&spared, "%s", output->shown);
        return -EEXIST;
    }
    /* Our own report from before an exec that failed. */
    if (file->st_ino == output->inode)
        return 0;
    if (!is_only_ours(file) || modified_ns_of(file) >= settings.run)
        return -EEXIST;
    if (content != CONTENT_CAPTURE_WITHOUT_ENDING)
        return 0;
    return keep_earlier_capture(output, search, file) ? -ESTALE : -EEXIST;
}

/* Returns a descriptor, -EEXIST if the name is taken, -ESTALE if it is free now, or another error.
 */
static long claim(struct output_file *output, struct search *search)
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

    bool locked = try_lock(fd);
    /* Whoever has the lock on a file this new is only looking, and will find it dated. */
    for (unsigned i = 0; created && !locked && i < 1000; i++) {
        os_sleep(MILLISECOND);
        locked = try_lock(fd);
    }
    struct stat file = {0};
    SYSCALL(fstat, fd, &file);
    if (!S_ISREG(file.st_mode)) {
        SYSCALL(fcntl, fd, F_SETFL, 0);
        output->inode = 0;
        return fd;
    }
    long error = !locked || (created && file.st_size) ? -EEXIST : 0;
    if (!error && !created)
        error = make_way(output, search, fd, &file);
    if (error) {
        SYSCALL(close, fd);
        return error;
    }
    SYSCALL(ftruncate, fd, 0);
    output_file_set_time((int)fd);
    output->inode = file.st_ino;
    return fd;
}

static long claim_first_free(struct output_file *output, struct search *search, const char *pattern)
{
    long fd = -EEXIST;

    for (unsigned attempt = 0; fd == -EEXIST && attempt < NAME_TRIES; attempt++) {
        fd = choose_name(output, pattern, attempt) ? claim(output, search) : -ENAMETOOLONG;
        if (fd == -ESTALE)
            fd = claim(output, search);
    }
    return fd;
}

int output_file_open(struct output_file *output, const char *pattern, const char *what)
{
    /* A capture is opened once, before the session begins, and the other files by whichever thread
     * ends it. So there is never a second caller. */
    static struct search search;

    search.spared[0] = '\0';
    note_streams(&search);
    long fd = claim_first_free(output, &search, pattern);
    if (fd < 0)
        warn("cannot write the %s %s: %s", what, output->path, os_error(fd));
    else if (*search.spared)
        warn("%s is not heapjam's to replace, so the %s goes to %s", search.spared, what,
             output->shown);
    return (int)fd;
}

void output_file_set_time(int fd)
{
    struct timespec now = os_timespec(os_clock_ns(CLOCK_REALTIME));
    struct timespec times[] = {now, now};
    SYSCALL(utimensat, fd, NULL, times, 0);
}
