/* heapjam attach: traces a process that is already running, for a while. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/attach/attach.h"
#include "report/commands/commands.h"
#include "report/launch/launch.h"
#include "report/load/load.h"
#include "report/system/system.h"

#define DESCENDANTS_SCAN_NS (200 * MILLISECOND)

enum {
    WORKER_STEP_MS = 10 /* so that the workers of idle processes cost little */
};

/* The attachment to one process. */
struct recording {
    struct target *target;
    struct attachment attachment;
    struct process_tree *descendants; /* NULL if they are traced too */
    bool is_watched;
};

static int step_recording(void *context)
{
    struct recording *recording = context;
    int pause_ms = attachment_step(&recording->attachment);

    if (!recording->descendants)
        return pause_ms < 0 ? pause_ms : WORKER_STEP_MS;
    if (!recording->is_watched &&
        (recording->is_watched = attachment_has_begun(&recording->attachment)))
        perf_map_file_watch(recording->attachment.table);
    if (process_tree_is_due(recording->descendants, DESCENDANTS_SCAN_NS))
        process_tree_scan(recording->descendants);
    return pause_ms;
}

static void show_recording(void *context)
{
    const struct recording *recording = context;
    struct compact_capture compact;
    uint64_t waits = 0, calls = 0;
    size_t count =
        attached_capture_peek(&recording->attachment, &compact) ? compact.capture.tally_count : 0;

    for (size_t i = 0; i < count; i++) {
        const struct capture_tally *tally = &compact.capture.tallies[i];
        if (tally->role == ROLE_WAITER || role_is_kernel(tally->role))
            saturated_add(tally->role == ROLE_WAITER ? &waits : &calls, tally->sums[SUM_EVENTS]);
    }
    compact_capture_clear(&compact);
    fprintf(stderr, "%s, %s", words_count_of(waits, "wait").text,
            words_count_of(calls, "system call").text);
}

static int step_tree(void *trace)
{
    return tree_trace_step(trace);
}

static void show_tree(void *trace)
{
    fprintf(stderr, "tracing %u of %u processes", ((struct tree_trace *)trace)->workers,
            ((struct tree_trace *)trace)->tree.members->len);
}

static void announce(const struct target *target, const char *start)
{
    if (!run_settings.quiet)
        print_notice("%s %s (pid %d)%s, %s", start, target->program, target->pid,
                     run_settings.tree ? " and its descendants" : "",
                     run_settings.seconds < 0 ? "until Ctrl-C"
                                              : intern_printf("for %g s", run_settings.seconds));
}

/* Until a signal comes, or `step` returns -1 in place of a pause. A worker has no `show`, and no
 * limit on the time. */
static void watch(int (*step)(void *), void (*show)(void *), void *context, int signal_fd)
{
    uint64_t start_ns = monotonic_ns(), elapsed_ns = 0, shown_ns = 0;
    uint64_t limit_ns = run_settings.seconds < 0 || !show
                            ? UINT64_MAX
                            : saturated_from_real(run_settings.seconds * SECOND);
    bool shows_progress = show && !run_settings.quiet && stream_columns(stderr);
    struct pollfd signals = {.fd = signal_fd, .events = POLLIN};
    struct signalfd_siginfo signal = {.ssi_signo = SIGCHLD};

    for (int pause_ms;
         signal.ssi_signo == SIGCHLD && elapsed_ns < limit_ns && (pause_ms = step(context)) >= 0;
         elapsed_ns = monotonic_ns() - start_ns) {
        if (shows_progress && elapsed_ns >= shown_ns) {
            fprintf(stderr, "\r%.0f s: ", (double)elapsed_ns / SECOND);
            show(context);
            fputs("\033[K", stderr);
            shown_ns += SECOND;
        }
        if (poll(&signals, 1,
                 (int)MIN((uint64_t)pause_ms, (limit_ns - elapsed_ns) / MILLISECOND + 1)) > 0)
            signals_read(signal_fd, &signal);
    }
    if (shows_progress)
        fputs("\r\033[K", stderr);
}

static bool were_busy(struct process_tree *descendants)
{
    if (descendants)
        process_tree_scan(descendants);
    return descendants && tree_has_busy_descendants(descendants);
}

/* Attaches, watches and detaches, and writes the capture to `out`. */
static enum work_result record(struct recording *recording, int signal_fd, int ready_fd, int out,
                               GError **error)
{
    struct attachment_options options = {
        .depth = run_settings.depth ? run_settings.depth : DEPTH_DEFAULT,
        .unwind = run_settings.unwind < 0 ? UNWIND_AUTO : (unsigned)run_settings.unwind,
        .exact = g_strcmp0(g_getenv(VARIABLE_EXACT), "1") == 0,
        .arguments = run_settings.arguments,
        .despite_seccomp = run_settings.despite_seccomp,
        .is_in_tree = run_settings.tree,
    };
    struct attachment *attachment = &recording->attachment;
    struct target *target = recording->target;
    struct compact_capture compact = {0};
    bool is_made = false, is_kept = true;

    if (!target_check(target, run_settings.despite_seccomp, error))
        return WORK_REFUSAL;
    int pidfd = process_open(target->pid);
    if (attachment_begin(attachment, target, &options, error)) {
        if (run_settings.tree)
            close(ready_fd);
        else
            announce(target, "attached to");
        watch(step_recording, run_settings.tree ? NULL : show_recording, recording, signal_fd);
        is_made = attachment_end(attachment, error) &&
                  attached_capture_make(attachment, pidfd, were_busy(recording->descendants),
                                        &compact, error);
        if (attachment->has_ended && !run_settings.tree)
            print_notice("%s has ended, or executed another program", target->program);
    }
    attachment_close(attachment);
    if (is_made && run_settings.capture)
        is_kept = attached_capture_keep(&compact, target, run_settings.capture);
    if (is_made && compact_capture_write(&compact, out) < 0)
        is_made = set_error(error, "the capture cannot be copied: %s", g_strerror(errno));
    compact_capture_clear(&compact);
    return !is_made ? WORK_REFUSAL : is_kept ? WORK_REPORT : WORK_REPORT_NOT_KEPT;
}

/* Returns false, with the reason, for a preloaded process of which no window can be made. */
static bool check_preloaded(const struct target *target, const char *capture, GError **error)
{
    if (!capture)
        return target_refuse(
            target, error,
            "heapjam is already preloaded into it, and has no live capture: it reports when the "
            "process ends. For a window, start a threaded process with " VARIABLE_CAPTURE "=FILE");
    return !run_settings.capture ||
           target_refuse(target, error,
                         "heapjam is already preloaded into it, and a window has no capture of its "
                         "own. Use -o FILE.json");
}

/* Its files have other paths in another mount namespace. */
static struct input_reader *reader_for(const struct target *target)
{
    symbol_settings.sysroot = process_root_folder(target->member);
    return input_reader_new(symbol_places());
}

static enum work_result work(pid_t pid, int signal_fd, int ready_fd, int out)
{
    struct target target;
    g_autofree char *capture = NULL;
    g_autoptr(GError) error = NULL;
    enum work_result result = WORK_REFUSAL;

    if (target_open(&target, pid, &error) && !target_is_preloaded(&target, &capture)) {
        result = record(&(struct recording){.target = &target}, signal_fd, ready_fd, out, &error);
    } else if (!error && check_preloaded(&target, capture, &error)) {
        struct input_reader *reader = reader_for(&target);
        input_reader_hide_progress(reader);
        close(ready_fd);
        struct report *report = window_of_next(reader, capture, 0, NULL, &error);
        FILE *json = report ? fdopen(out, "w") : NULL;
        if (json && output_to_stream(json, "a window", format_named("json"), report, 0, &error))
            result = WORK_REPORT;
    }
    if (error)
        dprintf(out, "%s", error->message);
    return result;
}

/* Returns the exit status. It frees the report. */
static int write_report(struct report *report, const struct target *target)
{
    g_autofree char *log = NULL;

    report_rank(report, run_settings.sort < 0 ? SORT_COUNT : (enum sort_key)run_settings.sort);
    bool is_logged = run_output_log(report, target->pid, target->program, &log);
    if (!run_settings.quiet)
        run_output_summary(report, log);
    int status = run_output_gate(report);
    report_free(report);
    return status || is_logged ? status : STATUS_OWN_FAILURE;
}

/* Reading the symbols may take long, and the process no longer depends on us. */
static void allow_interrupt(void)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static int fail(GError *error)
{
    print_failure(error);
    return STATUS_OWN_FAILURE;
}

static struct report *trace_one(struct target *target, int signal_fd, bool *is_kept, GError **error)
{
    struct input_reader *reader = reader_for(target);
    struct process_tree descendants;
    struct report *report = NULL;
    g_autofree char *capture = NULL;

    process_tree_open(&descendants, target->pid);
    if (!target_is_preloaded(target, &capture)) {
        int fd = memfd_create("capture", MFD_CLOEXEC);
        enum work_result result = record(&(struct recording){target, .descendants = &descendants},
                                         signal_fd, -1, fd, error);
        *is_kept = result != WORK_REPORT_NOT_KEPT;
        allow_interrupt();
        if (result != WORK_REFUSAL)
            report = input_reader_load_fd(reader, fd, "the capture", true, error);
        close(fd);
    } else if (check_preloaded(target, capture, error)) {
        allow_interrupt();
        announce(target, "heapjam is already preloaded, so this is a window of");
        report = window_of_next(reader, capture, MAX(run_settings.seconds, 0), NULL, error);
        if (report && were_busy(&descendants))
            report_add_untraced(report, UNTRACED_CHILDREN);
    }
    process_tree_close(&descendants);
    input_reader_free(reader);
    return report;
}

static struct report *trace_tree(const struct target *root, int signal_fd, bool *is_kept,
                                 GError **error)
{
    struct tree_trace trace;

    tree_trace_begin(&trace, root->pid, work, signal_fd);
    announce(root, "attached to");
    watch(step_tree, show_tree, &trace, signal_fd);
    tree_trace_end(&trace);
    *is_kept = !trace.is_incomplete;
    allow_interrupt();
    return tree_trace_report(&trace, symbol_places(), error);
}

static int attach_to(struct target *target)
{
    static const int stopping_signals[] = {SIGINT, SIGTERM, SIGHUP, 0};
    GError *error = NULL;
    bool is_kept = true;
    int signal_fd = run_output_check(target->program) ? signals_block(stopping_signals) : -1;

    if (signal_fd < 0)
        return STATUS_OWN_FAILURE;
    struct report *report = run_settings.tree ? trace_tree(target, signal_fd, &is_kept, &error)
                                              : trace_one(target, signal_fd, &is_kept, &error);
    int status = report ? write_report(report, target) : fail(error);
    return status || is_kept ? status : STATUS_OWN_FAILURE;
}

static int run(const struct command *self, char **operands)
{
    guint64 pid = 0;
    struct target target;
    GError *error = NULL;
    int status = run_settings_complete(self);

    if (status)
        return status;
    if (!g_ascii_string_to_unsigned(operands[0], 10, 1, INT32_MAX, &pid, NULL))
        return command_usage_error(self, "'%s' is not a pid", operands[0]);
    if (run_settings.seconds >= 0 &&
        (run_settings.seconds < WINDOW_MIN_SECONDS || run_settings.seconds > WINDOW_MAX_SECONDS))
        return command_usage_error(self, "--seconds takes a number from %g to a year's",
                                   WINDOW_MIN_SECONDS);
    status = target_open(&target, (pid_t)pid, &error) ? attach_to(&target) : fail(error);
    target_close(&target);
    return status;
}

const struct command attach_command = {
    .name = "attach",
    .summary = "trace a process that is already running",
    .operands = "PID",
    .description =
        "Traces the process for --seconds, or until Ctrl-C or its end. Then takes its\n"
        "hooks out, and prints a summary and writes a log as 'heapjam run' does. It needs\n"
        "the right to trace the process with ptrace, which root has.\n\n"
        "The exit status is 0, 124 (a gate failed) or 125 (heapjam failed, or a gate\n"
        "could not see).\n",
    .examples = "  heapjam attach --seconds 30 $(pidof server)\n"
                "  heapjam attach --tree --seconds 30 $(pgrep -o postgres)\n"
                "  heapjam attach -o incident.html -o incident.json 4242\n",
    .options = attach_options,
    .min_operands = 1,
    .max_operands = 1,
    .usage_status = STATUS_OWN_FAILURE,
    .run = run,
};
