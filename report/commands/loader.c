#include "report/commands/loader.h"

#include <string.h>
#include <unistd.h>

#include "report/load.h"
#include "report/words.h"

enum {
    TICK_US = 500 * 1000, /* a load that takes less shows nothing */
    FIXED_COLUMNS = 40,   /* of the line of progress, apart from the module's name */
};

/* libdw can be silent for seconds, so a thread of its own keeps the line moving. */
struct loader {
    struct symbolizer *symbolizer;
    unsigned columns; /* 0 for no progress */
    GMutex mutex;     /* guards the rest */
    GCond finished;
    bool loading;
    const char *module;
};

static void note_module(const char *module_path, void *context)
{
    struct loader *loader = context;
    if (!loader->columns)
        return;
    const char *shown = words_fit(path_tail(module_path), loader->columns - FIXED_COLUMNS);
    g_mutex_lock(&loader->mutex);
    loader->module = shown;
    g_mutex_unlock(&loader->mutex);
}

static void *show_progress(void *context)
{
    struct loader *loader = context;
    int64_t start_us = g_get_monotonic_time();
    int width = (int)loader->columns - 1;
    bool shown = false;

    g_mutex_lock(&loader->mutex);
    while (loader->loading) {
        if (g_cond_wait_until(&loader->finished, &loader->mutex,
                              g_get_monotonic_time() + TICK_US) ||
            !loader->module)
            continue;
        fprintf(stderr, "\r%*s\rheapjam: reading symbols of %s (%d s)", width, "", loader->module,
                (int)((g_get_monotonic_time() - start_us) / G_USEC_PER_SEC));
        shown = true;
    }
    g_mutex_unlock(&loader->mutex);
    if (shown)
        fprintf(stderr, "\r%*s\r", width, "");
    return NULL;
}

struct loader *loader_new(void)
{
    struct loader *loader = g_new0(struct loader, 1);
    struct symbolizer_options options = {
        .debuginfod = true, .progress = note_module, .context = loader};
    loader->symbolizer = symbolizer_new(&options);
    if (stream_columns(stderr) > FIXED_COLUMNS)
        loader->columns = stream_columns(stderr);
    g_mutex_init(&loader->mutex);
    g_cond_init(&loader->finished);
    return loader;
}

void loader_free(struct loader *loader)
{
    symbolizer_free(loader->symbolizer);
    g_mutex_clear(&loader->mutex);
    g_cond_clear(&loader->finished);
    g_free(loader);
}

void loader_hide_progress(struct loader *loader)
{
    loader->columns = 0;
}

struct report *loader_load(struct loader *loader, const char *path, GError **error)
{
    loader->loading = true;
    loader->module = NULL;
    GThread *ticker =
        loader->columns ? g_thread_try_new("progress", show_progress, loader, NULL) : NULL;

    struct report *report = strcmp(path, "-") == 0 ? report_load_fd(STDIN_FILENO, "standard input",
                                                                    loader->symbolizer, error)
                                                   : report_load(path, loader->symbolizer, error);

    g_mutex_lock(&loader->mutex);
    loader->loading = false;
    g_cond_signal(&loader->finished);
    g_mutex_unlock(&loader->mutex);
    if (ticker)
        g_thread_join(ticker);
    return report;
}
