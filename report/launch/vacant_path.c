#include "report/launch/vacant_path.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/pattern.h"

static bool is_vacant(const char *path)
{
    struct stat file;
    /* Only root can plant a link in /dev, and /dev/stdout is one. */
    g_autofree char *folder = g_path_get_dirname(path);
    if (strcmp(folder, "/dev") == 0 || strcmp(folder, "/dev/fd") == 0 || lstat(path, &file) != 0)
        return true;
    if (S_ISLNK(file.st_mode) || file.st_uid != geteuid())
        return false;
    if (!S_ISREG(file.st_mode))
        return true;
    if (file.st_nlink != 1)
        return false;

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return true;
    bool live = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(fd);
    return !live;
}

char *vacant_path(const char *pattern, pid_t pid, const char *program)
{
    struct pattern_values values = {(unsigned)pid, program, g_get_host_name()};
    /* A path that is cut here is too long for the kernel, which then says so. */
    char path[PATH_MAX + 1];

    for (unsigned attempt = 0;; attempt++) {
        struct text text = TEXT_IN(path);
        pattern_expand(&text, pattern, &values, attempt);
        if (is_vacant(path))
            return g_strdup(path);
    }
}
