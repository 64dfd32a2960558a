/* One traced run of a command. Each of its threaded processes keeps a capture in a private folder,
 * and one report is made of them all. */
#ifndef REPORT_LAUNCH_TRACE_H
#define REPORT_LAUNCH_TRACE_H

#include <stdint.h>
#include <sys/types.h>

#include "report/launch/clock.h"
#include "report/launch/escapes.h"
#include "report/launch/live_captures.h"
#include "report/launch/obstacle.h"

struct trace_options {
    char **command;
    const char *allocator; /* from library_find_allocator(), or NULL */
    bool release_stack;
    bool use_debuginfod;
    bool keeps_arguments;
    const char *keep; /* a valid pattern for the paths to save captures to, or NULL */
};

/* It points into itself, so it can't be moved. */
struct trace {
    struct trace_options options;
    struct obstacle obstacle;
    struct scratch scratch;
    char **environment; /* for the command */

    struct live_captures live;
    struct ended_captures ended;
    struct kept_captures kept;
    struct escapes escapes;

    /* The caller fills these in as the command runs. */
    pid_t pid;
    uint64_t start_ns, end_ns;

    /* Set by trace_report(): the number of processes in the report, and of those whose waits are
     * missing. */
    unsigned seen, unseen;
};

/* Creates the scratch folder, and the command's environment from the given one. */
bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error);

/* Sleeps until `signal_fd`, which must deliver SIGCHLD, is readable or the timeout (-1 for none)
 * expires, and may return earlier. Unless `trace` is NULL, it then spends some milliseconds at most
 * on the captures of processes that have ended. It may start a child: see ended_captures.h. */
void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms);

/* Reaps a child that has ended, and returns its wait status. `usage` may be NULL. */
struct rusage;
int trace_reap(struct trace *trace, pid_t pid, struct rusage *usage);

/* Takes the last captures, once the command has been reaped. No child of the trace's is left. */
void trace_finish(struct trace *trace);

/* The interned words of a command that a report may show. The caller unrefs the array. */
GPtrArray *trace_command_words(char **command, bool keeps_arguments);

/* Frees the trace, and removes its scratch folder unless `leave` is set. */
void trace_close(struct trace *trace, bool leave);

#endif
