/* One traced run of a command. Each of its threaded processes keeps a capture in a private folder,
 * and one report is made of them all. */
#ifndef REPORT_LAUNCH_TRACE_H
#define REPORT_LAUNCH_TRACE_H

#include <stdint.h>
#include <sys/types.h>

#include "report/launch/obstacle.h"
#include "report/launch/scratch.h"

struct trace_options {
    char **command;
    const char *allocator; /* from library_find_allocator(), or NULL */
    bool release_stack;
    const char *keep; /* a valid pattern for the paths to save captures to, or NULL */
};

struct trace {
    struct trace_options options;
    struct obstacle obstacle;
    struct scratch scratch;
    char **environment; /* for the command */

    int watch_fd;            /* inotify's, or -1 */
    GHashTable *close_times; /* capture name to the monotonic_ns() at which it was closed */
    GHashTable *links;       /* capture name to the path to save it to, a link until then */

    /* The caller fills these in as the command runs. */
    pid_t pid;
    uint64_t start_ns, end_ns;

    /* Set by trace_report(): the number of captures loaded, and of processes whose waits are
     * missing. */
    unsigned seen, unseen;
};

static inline uint64_t monotonic_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

/* Creates the scratch folder, and the command's environment from the given one. */
bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error);

/* Sleeps until `signal_fd` is readable or the timeout (-1 for none) expires, and may return
 * earlier. Unless `trace` is NULL, it then handles the captures that were created or closed. */
void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms);

/* Copies finished captures to the paths of `options.keep`. Returns false after printing an
 * error. */
bool trace_save_captures(struct trace *trace);

/* Frees the trace, and removes its scratch folder unless `leave` is set. */
void trace_close(struct trace *trace, bool leave);

#endif
