/* Replaces a file only with a complete one. */
#include "report/system/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int draft_open(const char *path, char **draft)
{
    g_autofree char *folder = g_path_get_dirname(path);

    *draft = g_build_filename(folder, ".heapjam-XXXXXX", NULL);
    return g_mkstemp_full(*draft, O_WRONLY | O_CLOEXEC, DEFFILEMODE);
}

bool draft_finish(const char *draft, const char *path, bool is_complete)
{
    if (is_complete && rename(draft, path) == 0)
        return true;
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}
