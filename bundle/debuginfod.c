/* The static command can't load libdebuginfod, so it runs the system's debuginfod-find, which also
 * knows that system's certificates and name service. */
#include "report/symbols/internal.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROGRESS_MS = 100
};

/* Reads until the program closes its output. */
static char *read_answer(int fd, const struct module *module,
                         const struct symbolizer_options *options)
{
    char answer[PATH_MAX + 1];
    size_t length = 0;

    for (;;) {
        if (options->progress)
            options->progress(module->path, options->context);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PROGRESS_MS) <= 0)
            continue;
        ssize_t got = read(fd, answer + length, sizeof answer - length);
        if (got > 0)
            length += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return length && answer[length - 1] == '\n' ? g_strndup(answer, length - 1) : NULL;
    }
}

char *debuginfod_fetch(const char *build_id, const struct module *module,
                       const struct symbolizer_options *options)
{
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    if (!build_id || !options->debuginfod || !servers || !*servers)
        return NULL;

    const char *command[] = {"debuginfod-find", "debuginfo", build_id, NULL};
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    GSpawnFlags flags =
        G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_DO_NOT_REAP_CHILD;
    GPid pid;
    int output;
    if (!g_spawn_async_with_pipes(NULL, (char **)command, environment, flags, NULL, NULL, &pid,
                                  NULL, &output, NULL, NULL))
        return NULL;
    char *path = read_answer(output, module, options);
    close(output);
    waitpid(pid, NULL, 0);
    return path;
}
