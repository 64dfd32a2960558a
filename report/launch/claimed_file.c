/* The path of a log or a kept capture of `run` and `attach`. */
#include "report/launch/launch.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "collector/claim.h"

static uint64_t run_start_ns;

void claimed_files_begin_run(void)
{
    run_start_ns = realtime_ns();
}

static struct pattern_values values_of(const struct path_request *request)
{
    return (struct pattern_values){(unsigned)request->pid, request->program,
                                   .host = g_get_host_name()};
}

char *path_of_pattern(const char *pattern, const struct pattern_values *values)
{
    /* A path that is cut here is too long for the kernel, which then says so. */
    char path[PATH_MAX + 1];
    struct text text = TEXT_IN(path);

    pattern_expand(&text, pattern, values, 0);
    return g_strdup(path);
}

char *path_requested(const struct path_request *request)
{
    struct pattern_values values = values_of(request);
    return path_of_pattern(request->pattern, &values);
}

static long call(long number, long a, long b, long c, long d, long e, long f)
{
    long result = syscall(number, a, b, c, d, e, f);
    return result < 0 ? -errno : result;
}

struct claimed_file claimed_file_take(const struct path_request *request)
{
    g_autofree struct claim *claim = g_new0(struct claim, 1);
    struct stat stream;

    claim->call = call;
    claim->pattern = request->pattern;
    claim->values = values_of(request);
    claim->is_capture = request->is_capture;
    claim->run_start_ns = run_start_ns;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0)
            claim->streams[fd] = file_identity_of(&stream);

    long fd = claim_file(claim);
    struct claimed_file file = {g_strdup(claim->path), .fd = (int)MAX(fd, -1)};
    /* A capture takes the place of its file, which a device must keep. */
    if (fd < 0 && (fd != CLAIM_IS_SPECIAL || request->is_capture))
        file.error = fd == CLAIM_IS_SPECIAL ? EEXIST : (int)-fd;
    if (*claim->spared)
        file.notice =
            intern_printf("%s is not heapjam's to replace, so the %s goes to %s", claim->spared,
                          request->is_capture ? "capture" : "log", file.path);
    return file;
}

void claimed_file_release(struct claimed_file *file)
{
    struct stat claimed, named;
    struct timespec times[2];

    if (file->fd >= 0 && fstat(file->fd, &claimed) == 0 && lstat(file->path, &named) == 0) {
        clock_gettime(CLOCK_REALTIME, &times[0]);
        times[1] = times[0];
        /* The next run compares the date, so it is by the precise clock. */
        if (named.st_ino != claimed.st_ino)
            utimensat(AT_FDCWD, file->path, times, AT_SYMLINK_NOFOLLOW);
        else if (!claimed.st_size)
            unlink(file->path);
    }
    if (file->fd >= 0)
        close(file->fd);
    g_free(file->path);
}
