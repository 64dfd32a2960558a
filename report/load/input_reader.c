#include "report/load/input_reader.h"

#include <string.h>
#include <unistd.h>

#include "report/display/names.h"
#include "report/display/terminal.h"
#include "report/load/load.h"
#include "report/symbols/symbolizer.h"

enum {
    TICK_US = 500 * 1000, /* a load that takes less shows nothing */
    FIXED_COLUMNS = 40,   /* of the line of progress, apart from the module's name */
};

/* A call to libdw can take seconds, so a separate thread updates the line of progress. */
struct input_reader {
    struct symbolizer *symbolizer;
    unsigned columns; /* 0 for no progress */
    GMutex mutex;     /* guards the rest */
    GCond finished;
    bool loading;
    const char *module;
};

static void note_module(const char *module_path, void *context)
{
    struct input_reader *reader = context;
    if (!reader->columns)
        return;
    const char *shown =
        words_shortened(path_basename(module_path), reader->columns - FIXED_COLUMNS);
    g_mutex_lock(&reader->mutex);
    reader->module = shown;
    g_mutex_unlock(&reader->mutex);
}

static void *show_progress(void *context)
{
    struct input_reader *reader = context;
    int64_t start_us = g_get_monotonic_time();
    int width = (int)reader->columns - 1;
    bool shown = false;

    g_mutex_lock(&reader->mutex);
    while (reader->loading) {
        if (g_cond_wait_until(&reader->finished, &reader->mutex,
                              g_get_monotonic_time() + TICK_US) ||
            !reader->module)
            continue;
        fprintf(stderr, "\r%*s\rheapjam: reading symbols of %s (%d s)", width, "", reader->module,
                (int)((g_get_monotonic_time() - start_us) / G_USEC_PER_SEC));
        shown = true;
    }
    g_mutex_unlock(&reader->mutex);
    if (shown)
        fprintf(stderr, "\r%*s\r", width, "");
    return NULL;
}

struct input_reader *input_reader_new(const struct symbolizer_options *places)
{
    struct input_reader *reader = g_new0(struct input_reader, 1);
    struct symbolizer_options options = {
        .sysroot = places ? places->sysroot : NULL,
        .debug_dirs = places ? places->debug_dirs : NULL,
        .debuginfod = true,
        .progress = note_module,
        .context = reader,
    };
    reader->symbolizer = symbolizer_new(&options);
    if (stream_columns(stderr) > FIXED_COLUMNS)
        reader->columns = stream_columns(stderr);
    g_mutex_init(&reader->mutex);
    g_cond_init(&reader->finished);
    return reader;
}

void input_reader_free(struct input_reader *reader)
{
    symbolizer_free(reader->symbolizer);
    g_mutex_clear(&reader->mutex);
    g_cond_clear(&reader->finished);
    g_free(reader);
}

void input_reader_hide_progress(struct input_reader *reader)
{
    reader->columns = 0;
}

/* Returns the thread that shows progress, or NULL. */
static GThread *start_progress(struct input_reader *reader)
{
    reader->loading = true;
    reader->module = NULL;
    return reader->columns ? g_thread_try_new("progress", show_progress, reader, NULL) : NULL;
}

static void stop_progress(struct input_reader *reader, GThread *thread)
{
    g_mutex_lock(&reader->mutex);
    reader->loading = false;
    g_cond_signal(&reader->finished);
    g_mutex_unlock(&reader->mutex);
    if (thread)
        g_thread_join(thread);
}

struct report *input_reader_load_fd(struct input_reader *reader, int fd, const char *name,
                                    GError **error)
{
    GThread *progress = start_progress(reader);
    struct report *report = report_load_fd(fd, name, reader->symbolizer, error);
    stop_progress(reader, progress);
    return report;
}

struct report *input_reader_reload_fd(struct input_reader *reader, int fd, const char *name,
                                      GError **error)
{
    GThread *progress = start_progress(reader);
    struct report *report = report_reload_fd(fd, name, reader->symbolizer, error);
    stop_progress(reader, progress);
    return report;
}

struct report *input_reader_load(struct input_reader *reader, const char *path, GError **error)
{
    if (strcmp(path, "-") == 0)
        return input_reader_load_fd(reader, STDIN_FILENO, "standard input", error);

    GThread *progress = start_progress(reader);
    struct report *report = report_load(path, reader->symbolizer, error);
    stop_progress(reader, progress);
    return report;
}
