/* Fetches debug files from debuginfod servers.
 *
 * libdebuginfod needs libcurl and a TLS library, which take longer to load than most reports take
 * to write. So it is opened only when it is needed. */
#include "report/symbols/internal.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

struct client;

static struct {
    struct client *(*begin)(void);
    void (*end)(struct client *);
    void (*set_progress)(struct client *, int (*)(struct client *, long done, long total));
    int (*find)(struct client *, const char *build_id, int zero_for_hexadecimal, char **path);
} library;

static const struct symbolizer_options *current_options;
static const struct module *current_module;

static bool library_open(void)
{
    void *handle = library.find ? NULL : dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (handle) {
        library.begin = dlsym(handle, "debuginfod_begin");
        library.end = dlsym(handle, "debuginfod_end");
        library.set_progress = dlsym(handle, "debuginfod_set_progressfn");
        library.find = dlsym(handle, "debuginfod_find_debuginfo");
    }
    return library.begin && library.end && library.set_progress && library.find;
}

static int show_progress(G_GNUC_UNUSED struct client *client, G_GNUC_UNUSED long done,
                         G_GNUC_UNUSED long total)
{
    current_options->progress(current_module->path, current_options->context);
    return 0;
}

char *debuginfod_fetch(const char *build_id, const struct module *module,
                       const struct symbolizer_options *options)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!build_id || !options->debuginfod || !servers || !*servers || !library_open())
        return NULL;
    struct client *client = library.begin();
    if (!client)
        return NULL;

    current_options = options;
    current_module = module;
    if (options->progress)
        library.set_progress(client, show_progress);
    char *path = NULL;
    int fd = library.find(client, build_id, 0, &path);
    library.end(client);
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}
