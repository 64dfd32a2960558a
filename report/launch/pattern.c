#include "report/launch/pattern.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool pattern_is_valid(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2) {
        if (!at[1] || !strchr("peh%", at[1]))
            return false;
    }
    return true;
}

char *pattern_expand(const char *pattern, pid_t pid, const char *program)
{
    GString *path = g_string_new(NULL);
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            g_string_append_c(path, *at);
        else if (*at == 'p')
            g_string_append_printf(path, "%d", pid);
        else
            g_string_append(path, *at == 'e' ? program : g_get_host_name());
    }
    return g_string_free(path, FALSE);
}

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

char *pattern_vacant_path(const char *pattern, pid_t pid, const char *program)
{
    g_autofree char *wanted = pattern_expand(pattern, pid, program);
    const char *extension = strrchr(wanted, '.');
    if (g_str_has_suffix(wanted, ".pb.gz"))
        extension -= strlen(".pb");
    else if (!extension || strchr(extension, '/'))
        extension = strchr(wanted, '\0');
    int stem = (int)(extension - wanted);

    char *path = g_strdup(wanted);
    for (int number = 0; !is_vacant(path); number++) {
        g_free(path);
        path = number ? g_strdup_printf("%.*s.%d.%d%s", stem, wanted, pid, number, extension)
                      : g_strdup_printf("%.*s.%d%s", stem, wanted, pid, extension);
    }
    return path;
}
