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
    const char *allocator; /* from library_allocator(), or NULL */
    bool release_stack;
    const char *keep; /* a valid pattern for the captures' lasting paths, or NULL */
};

struct trace {
    struct trace_options options;
    struct obstacle obstacle;
    struct scratch scratch;
    char **environment; /* for the command */

    int watch_fd;       /* inotify's, or -1 */
    GHashTable *closed; /* a capture's name to when its writer let go, by monotonic_ns() */
    GHashTable *links;  /* a capture's name to its lasting path, which is a link until the end */

    /* The caller fills these in as the command runs. */
    pid_t pid;
    uint64_t start_ns, end_ns;

    /* Set by trace_report(): the captures in the report, and the processes whose waits it lacks. */
    unsigned seen, unseen;
};

static inline uint64_t monotonic_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

/* Prepares the folder, and an environment on the base of the given one. */
bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error);

/* Sleeps until `signal_fd` is readable or the time is up, and may return earlier. Meanwhile it
 * follows the captures, unless `trace` is NULL. A timeout of -1 is for ever. */
void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms);

/* Copies finished captures to their lasting paths. Returns false after printing why it could not.
 */
bool trace_keep(struct trace *trace);

/* With `leave`, the folder stays. */
void trace_close(struct trace *trace, bool leave);

#endif
