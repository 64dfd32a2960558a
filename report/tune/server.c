/* One trial of a server: starts it, waits until it is ready, warms it up, runs the load and stops
 * it. */
#include "report/tune/tune.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/display.h"

/* For a server to get ready, unless there is a --timeout; and at least that to stop. */
#define PATIENCE_NS (30 * SECOND)
#define FIRST_CHECK_NS (2 * SECOND) /* for --ready with no server, which may wait for one */
#define POLL_NS (50 * MILLISECOND)
#define UNCHECKED_START_NS (500 * MILLISECOND) /* before the first load, without --ready */

enum {
    OUTPUT_SHOWN_LINES = 60
};

struct server {
    struct runner *runner;
    struct trial *trial;
    pid_t pid;         /* it is reaped last, so that the id of its process group stays ours */
    char *last_output; /* of the latest --ready or --load */
    const char *last_option;
    int last_status;
};

static uint64_t patience_ns(const struct runner *runner)
{
    return runner->load->patience_ns ? runner->load->patience_ns : PATIENCE_NS;
}

static void pause_until(struct runner *runner, uint64_t end_ns)
{
    do {
        trace_sleep(runner->trace, runner->signal_fd,
                    (int)(saturated_difference(end_ns, monotonic_ns()) / MILLISECOND));
    } while (!runner_is_stopped(runner) && monotonic_ns() < end_ns);
}

/* Another allocator may well show a bad free only as the server stops. */
static void note_crash(struct trial *trial, int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

    if (!trial->problem && (number == SIGSEGV || number == SIGABRT || number == SIGBUS ||
                            number == SIGILL || number == SIGFPE || number == SIGTRAP))
        trial->problem = intern_printf("a process of the server %s", child_describe_ending(status));
}

/* Its processes that have lost their parent. Those that have ended are reaped, and left out. */
static GArray *living_orphans(const struct server *server)
{
    const struct runner *runner = server->runner;
    g_autoptr(GArray) children = children_list(runner->inherited_children);
    GArray *orphans = array_new(pid_t);

    for (guint i = 0; children && i < children->len; i++) {
        pid_t pid = g_array_index(children, pid_t, i);
        if (pid == server->pid || (runner->trace && pid == runner->trace->ended.merger))
            continue;
        if (child_has_ended(pid, WNOHANG, NULL))
            note_crash(server->trial, runner_reap(runner, pid, server->trial));
        else
            g_array_append_val(orphans, pid);
    }
    return orphans;
}

/* How it has ended, or NULL. A command that succeeded may have left a daemon. */
static const char *ending_of(const struct server *server)
{
    int status;

    if (!child_has_ended(server->pid, WNOHANG, &status))
        return NULL;
    g_autoptr(GArray) orphans = living_orphans(server);
    return !status && orphans->len ? NULL : child_describe_ending(status);
}

/* Signals its process group, and each daemon once. Returns whether they all ended in time. */
static bool end_by(const struct server *server, int signal_number, uint64_t limit_ns)
{
    g_autoptr(GHashTable) signalled = g_hash_table_new(NULL, NULL);
    uint64_t end_ns = monotonic_ns() + limit_ns;

    kill(-server->pid, signal_number);
    for (;;) {
        /* Its children are ours by the time that it has ended. */
        bool has_ended = child_has_ended(server->pid, WNOHANG, NULL);
        g_autoptr(GArray) orphans = living_orphans(server);
        array_for_each(const pid_t, pid, orphans)
            if (getpgid(*pid) != server->pid && g_hash_table_add(signalled, GINT_TO_POINTER(*pid)))
                kill(*pid, signal_number);
        if ((has_ended && !orphans->len) || monotonic_ns() >= end_ns)
            return has_ended && !orphans->len;
        trace_sleep(server->runner->trace, server->runner->signal_fd, POLL_NS / MILLISECOND);
        runner_is_stopped(server->runner); /* A signal is noted, and does not cut this short. */
    }
}

/* Runs --ready or --load in our own environment. Returns NULL, or a phrase on how it failed. */
static const char *run_client(struct server *server, const char *option, const char *script,
                              uint64_t limit_ns, struct trial *run)
{
    struct runner *runner = server->runner;
    g_auto(GStrv) environment = own_environment();
    uint64_t start_ns = monotonic_ns();
    pid_t pid = runner_start(runner, (char **)(const char *[]){"/bin/sh", "-c", script, NULL},
                             environment, runner->streams);
    int status = 0;

    if (pid < 0)
        return "was not run";
    runner_finish(runner, pid, start_ns, limit_ns, run);
    waitpid(pid, &status, 0);
    g_free(server->last_output);
    server->last_output = output_take(runner->streams[STDERR_FILENO]);
    server->last_option = option;
    server->last_status = WEXITSTATUS(status);
    if (run->timed_out)
        return intern_printf("%s overran the limit of %s", option, words_duration(limit_ns).text);
    return status
               ? text_with_last_line(intern_printf("%s %s", option, child_describe_ending(status)),
                                     server->last_output)
               : NULL;
}

static const char *run_load(struct server *server, struct trial *run)
{
    return run_client(server, "--load", server->runner->load->command, server->runner->timeout_ns,
                      run);
}

/* Without --ready, the load is tried until it succeeds. Returns NULL, or the problem. */
static const char *warm_up(struct server *server)
{
    struct runner *runner = server->runner;
    const char *ready = runner->load->ready;
    uint64_t end_ns = monotonic_ns() + patience_ns(runner);
    struct trial run = {0};

    pause_until(runner, monotonic_ns() + (ready ? 0 : UNCHECKED_START_NS));
    for (;;) {
        const char *problem = ready
                                  ? run_client(server, "--ready", ready, patience_ns(runner), &run)
                                  : run_load(server, &run);
        if (!problem)
            return ready ? run_load(server, &run) : NULL;
        if (server->last_status == STATUS_NOT_FOUND || server->last_status == STATUS_CANNOT_RUN)
            return problem;
        if (monotonic_ns() >= end_ns || runner_is_stopped(runner) || ending_of(server))
            return intern_printf("the server was not ready within %s: %s",
                                 words_duration(patience_ns(runner)).text, problem);
        pause_until(runner, monotonic_ns() + POLL_NS);
    }
}

/* Returns NULL, or the problem. */
static const char *measure(struct server *server)
{
    struct load *load = server->runner->load;
    const char *problem = warm_up(server);

    problem = problem ? problem : run_load(server, server->trial);
    const char *ending = ending_of(server);
    if (ending)
        return intern_printf("the server %s before it was stopped", ending);
    return problem || !load->pattern
               ? problem
               : figure_read(load, server->last_output, &server->trial->figure);
}

static void append_output(GString *text, const char *owner, const char *output)
{
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    guint count = g_strv_length(lines), first = count - MIN(count, OUTPUT_SHOWN_LINES);

    g_string_append_printf(text,
                           !count  ? "%s printed nothing.\n"
                           : first ? "%s printed, at the end:\n"
                                   : "%s printed:\n",
                           owner);
    for (guint i = first; i < count; i++)
        g_string_append_printf(text, "    %s\n",
                               words_escaped(g_strchomp(g_strdelimit(lines[i], "\t", ' '))));
}

bool server_seems_ready(struct runner *runner)
{
    struct server nobody = {.runner = runner};
    bool succeeds =
        runner->load && runner->load->ready &&
        !run_client(&nobody, "--ready", runner->load->ready, FIRST_CHECK_NS, &(struct trial){0});

    g_free(nobody.last_output);
    return succeeds;
}

void server_measure(struct runner *runner, pid_t pid, struct trial *trial)
{
    struct server server = {runner, trial, .pid = pid};

    uint64_t stop_ns = MAX(patience_ns(runner), PATIENCE_NS);
    const char *problem = measure(&server);
    trial->problem = trial->problem ? trial->problem : problem;
    if (!end_by(&server, SIGTERM, stop_ns)) {
        end_by(&server, SIGKILL, PATIENCE_NS);
        if (!trial->problem)
            trial->problem =
                intern_printf("the server did not stop within %s of SIGTERM, and was killed",
                              words_duration(stop_ns).text);
    }
    int status = runner_reap(runner, pid, trial);
    note_crash(trial, status);
    /* A shell in front of the server may end in either way. */
    trial->wait_status =
        status == SIGTERM || status == W_EXITCODE(STATUS_SIGNAL_BASE + SIGTERM, 0) ? 0 : status;
    trial->ending = intern_printf("%s when it was stopped", child_describe_ending(status));
    g_autofree char *output = output_take(runner->server_streams[STDERR_FILENO]);
    g_autoptr(GString) text = g_string_new(NULL);
    if (trial->problem) {
        append_output(text, "The server", output);
        if (server.last_output)
            append_output(text, server.last_option, server.last_output);
        trial->output = intern_string(text->str);
    }
    g_free(server.last_output);
}
