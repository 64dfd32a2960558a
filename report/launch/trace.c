#include "report/launch/trace.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "collector/common/variables.h"
#include "report/display/terminal.h"
#include "report/launch/libraries.h"
#include "report/launch/scratch_captures.h"
#include "report/launch/vacant_path.h"

enum {
    EVENT_BUFFER_BYTES = 4096
};

static void set_variable(struct trace *trace, const char *name, const char *value)
{
    trace->environment = value ? g_environ_setenv(trace->environment, name, value, TRUE)
                               : g_environ_unsetenv(trace->environment, name);
}

static bool set_preload(struct trace *trace, GError **error)
{
    g_autofree char *library = library_find_own(trace->options.release_stack, error);
    g_autofree char *own =
        library ? scratch_preloadable_path(&trace->scratch, library, error) : NULL;
    g_autofree char *allocator = NULL;
    if (!own ||
        (trace->options.allocator &&
         !(allocator = scratch_preloadable_path(&trace->scratch, trace->options.allocator, error))))
        return false;

    g_autofree char *first = g_strjoin(" ", own, allocator, NULL);
    g_autofree char *list = preload_list(first, trace->environment, WITHOUT_HEAPJAM);
    if (!trace->obstacle.preload_breaks_it)
        set_variable(trace, "LD_PRELOAD", list);
    return true;
}

static void set_settings(struct trace *trace)
{
    static const char *const unused[] = {VARIABLE_TOP, VARIABLE_FORMAT, VARIABLE_SORT,
                                         VARIABLE_RUN};
    for (size_t i = 0; i < G_N_ELEMENTS(unused); i++)
        set_variable(trace, unused[i], NULL);
    set_variable(trace, VARIABLE_QUIET, "1");
    set_variable(trace, VARIABLE_LOG, "off");

    g_autoptr(GString) pattern = g_string_new(trace->scratch.captures);
    g_string_replace(pattern, "%", "%%", 0);
    g_string_append(pattern, "/" SCRATCH_CAPTURE_PATTERN);
    set_variable(trace, VARIABLE_CAPTURE, pattern->str);
}

bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error)
{
    *trace = (struct trace){.options = *options, .obstacle = obstacle_find(options->command[0])};
    if (!scratch_create(&trace->scratch, error))
        return false;
    trace->environment = g_strdupv(environment);
    trace->close_times = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    trace->links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    /* If inotify fails, only the command's own end is timed, and captures get no link while it
     * runs. */
    trace->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    inotify_add_watch(trace->watch_fd, trace->scratch.captures, IN_CREATE | IN_CLOSE_WRITE);

    set_settings(trace);
    if (set_preload(trace, error))
        return true;
    trace_close(trace, false);
    return false;
}

static char *saved_path(const struct trace *trace, const char *name)
{
    struct capture_owner owner = scratch_capture_owner(name);
    return vacant_path(trace->options.keep, owner.pid, owner.program);
}

/* Makes the path that a capture will be saved to a link to it, so that `heapjam top` finds it while
 * the command runs. That also reserves the name. */
static const char *link_capture(struct trace *trace, const char *name)
{
    const char *known = g_hash_table_lookup(trace->links, name);
    if (known)
        return known;
    char *path = saved_path(trace, name);
    g_autofree char *target = g_build_filename(trace->scratch.captures, name, NULL);
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        unlink(path);
    if (symlink(target, path) != 0) {
        g_free(path);
        return NULL;
    }
    g_hash_table_insert(trace->links, g_strdup(name), path);
    return path;
}

static void read_folder_events(struct trace *trace)
{
    alignas(struct inotify_event) char buffer[EVENT_BUFFER_BYTES];
    for (ssize_t size; (size = read(trace->watch_fd, buffer, sizeof buffer)) > 0;) {
        uint64_t now = monotonic_ns();
        for (const char *at = buffer; at < buffer + size;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof *event + event->len;
            if (!event->len || !scratch_capture_owner(event->name).pid)
                continue;
            /* The mapping keeps the file open, so it is closed when the process ends. */
            if (event->mask & IN_CLOSE_WRITE)
                g_hash_table_insert(trace->close_times, g_strdup(event->name),
                                    g_memdup2(&now, sizeof now));
            else if (trace->options.keep)
                link_capture(trace, event->name);
        }
    }
}

void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms)
{
    struct pollfd sources[] = {
        {.fd = signal_fd, .events = POLLIN},
        {.fd = trace ? trace->watch_fd : -1, .events = POLLIN},
    };
    poll(sources, G_N_ELEMENTS(sources), timeout_ms);
    if (trace)
        read_folder_events(trace);
}

static bool save_capture(struct trace *trace, const char *name)
{
    const char *path = link_capture(trace, name);
    if (!path) {
        int cause = errno;
        g_autofree char *wanted = saved_path(trace, name);
        print_message("cannot keep the capture %s: %s", wanted, g_strerror(cause));
        return false;
    }
    g_autofree char *source = g_build_filename(trace->scratch.captures, name, NULL);
    g_autoptr(GError) error = NULL;
    if (scratch_capture_copy(source, path, &error))
        return true;
    print_message("cannot keep the capture %s: %s", path, error->message);
    return false;
}

bool trace_save_captures(struct trace *trace)
{
    if (!trace->options.keep)
        return true;
    bool kept = true;
    g_autoptr(GPtrArray) names = scratch_capture_list(trace->scratch.captures);
    for (guint i = 0; i < names->len; i++)
        kept &= save_capture(trace, names->pdata[i]);
    return kept;
}

void trace_close(struct trace *trace, bool leave)
{
    scratch_close(&trace->scratch, leave);
    if (trace->watch_fd >= 0)
        close(trace->watch_fd);
    g_clear_pointer(&trace->environment, g_strfreev);
    g_clear_pointer(&trace->close_times, g_hash_table_unref);
    g_clear_pointer(&trace->links, g_hash_table_unref);
}
