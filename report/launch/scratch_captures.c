#include "report/launch/scratch_captures.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/layout.h"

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

int scratch_capture_open(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

bool scratch_capture_has_ending(int fd)
{
    uint32_t ending = ENDING_NONE;
    return pread(fd, &ending, sizeof ending, offsetof(struct capture_table, process.ending)) > 0 &&
           ending != ENDING_NONE;
}

void scratch_capture_remove(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    unlink(path);
}
