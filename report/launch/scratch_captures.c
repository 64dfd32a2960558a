#include "report/launch/scratch_captures.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/collector.h"
#include "report/display/terminal.h"
#include "report/model/report.h"

struct capture_owner scratch_capture_owner(const char *name)
{
    struct capture_owner owner = {0};
    char *first;
    long pid = strtol(name, &first, 10);
    const char *last = strrchr(name, ',');
    if (pid > 0 && pid <= INT_MAX && *first == ',' && last > first &&
        g_str_has_suffix(last, ".capture")) {
        owner.pid = (pid_t)pid;
        g_snprintf(owner.program, sizeof owner.program, "%.*s", (int)(last - first - 1), first + 1);
    }
    return owner;
}

static int compare_names(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

GPtrArray *scratch_capture_list(const char *folder)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (scratch_capture_owner(name).pid)
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

int scratch_capture_open(const char *path, int access_mode)
{
    struct stat file;
    int fd = open(path, access_mode | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

static bool is_live(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void scratch_capture_record_end(const char *path, uint64_t died_ns)
{
    int fd = scratch_capture_open(path, O_RDWR);
    if (fd < 0)
        return;
    struct {
        struct capture_header header;
        struct capture_process process;
    } start;
    /* A capture is compacted only at a clean ending, so a killed process leaves the full table. */
    if (!is_live(fd) && read(fd, &start, sizeof start) == sizeof start &&
        start.header.file_bytes == sizeof(struct capture_table) &&
        start.process.ending == ENDING_NONE && died_ns > start.process.start_monotonic_ns) {
        uint64_t moment = died_ns - start.process.start_monotonic_ns;
        off_t offset = offsetof(struct capture_table, lanes[LANE_SHARED].latest_ns);
        if (pwrite(fd, &moment, sizeof moment, offset) < 0)
            print_message("cannot note when process %u died: %s", start.process.pid,
                          g_strerror(errno));
    }
    close(fd);
}

bool scratch_capture_copy(const char *source, const char *target, GError **error)
{
    int fd = scratch_capture_open(source, O_RDONLY);
    if (fd < 0) {
        g_set_error_literal(error, REPORT_ERROR, 0, g_strerror(errno));
        return false;
    }
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *bytes = NULL;
    gsize size;
    bool done = is_live(fd) || (g_file_get_contents(opened, &bytes, &size, error) &&
                                g_file_set_contents(target, bytes, (gssize)size, error));
    close(fd);
    return done;
}
