/* heapjam attach: traces a process that is already running, for a while. */
#include <errno.h>
#include <fcntl.h>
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

static void show_progress(const struct attachment *attachment, uint64_t elapsed_ns)
{
    struct compact_capture compact;
    uint64_t waits = 0, calls = 0;

    for (size_t i = 0, count = attached_capture_peek(attachment, &compact)
                                   ? compact.capture.tally_count
                                   : 0;
         i < count; i++) {
        const struct capture_tally *tally = &compact.capture.tallies[i];
        if (tally->role == ROLE_WAITER || role_is_kernel(tally->role))
            saturated_add(tally->role == ROLE_WAITER ? &waits : &calls, tally->sums[SUM_EVENTS]);
    }
    compact_capture_clear(&compact);
    fprintf(stderr, "\r%.0f s: %s, %s\033[K", (double)elapsed_ns / SECOND,
            words_count_of(waits, "wait").text, words_count_of(calls, "system call").text);
}

static void announce(const struct target *target, const char *start)
{
    if (!run_settings.quiet)
        print_notice("%s %s (pid %d), %s", start, target->program, target->pid,
                     run_settings.seconds < 0 ? "until Ctrl-C"
                                              : intern_printf("for %g s", run_settings.seconds));
}

/* Until the time is up, a signal comes, or the process ends. */
static void watch(struct attachment *attachment, int signal_fd)
{
    uint64_t start_ns = monotonic_ns(), elapsed_ns = 0, shown_ns = 0;
    uint64_t limit_ns =
        run_settings.seconds < 0 ? UINT64_MAX : saturated_from_real(run_settings.seconds * SECOND);
    bool shows_progress = !run_settings.quiet && stream_columns(stderr), is_watched = false;
    struct pollfd signals = {.fd = signal_fd, .events = POLLIN};
    struct signalfd_siginfo signal = {.ssi_signo = SIGCHLD};

    announce(attachment->target, "attached to");
    for (int pause_ms; signal.ssi_signo == SIGCHLD && elapsed_ns < limit_ns &&
                       (pause_ms = attachment_step(attachment)) >= 0;
         elapsed_ns = monotonic_ns() - start_ns) {
        if (!is_watched && (is_watched = attachment_has_begun(attachment)))
            perf_map_file_watch(attachment->table);
        if (shows_progress && elapsed_ns >= shown_ns) {
            show_progress(attachment, elapsed_ns);
            shown_ns += SECOND;
        }
        if (poll(&signals, 1,
                 (int)MIN((uint64_t)pause_ms, (limit_ns - elapsed_ns) / MILLISECOND + 1)) > 0)
            signals_read(signal_fd, &signal);
    }
    if (shows_progress)
        fputs("\r\033[K", stderr);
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

static struct report *load(const struct compact_capture *compact, struct input_reader *reader,
                           GError **error)
{
    int fd = memfd_create("capture", MFD_CLOEXEC);
    struct report *report = NULL;

    if (fd >= 0 && compact_capture_write(compact, fd) >= 0)
        report = input_reader_load_fd(reader, fd, "the capture", true, error);
    else
        set_error(error, "the capture cannot be copied: %s", g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return report;
}

static int trace(struct target *target, struct input_reader *reader, int signal_fd)
{
    struct attachment_options options = {
        .depth = run_settings.depth ? run_settings.depth : DEPTH_DEFAULT,
        .unwind = run_settings.unwind < 0 ? UNWIND_AUTO : (unsigned)run_settings.unwind,
        .exact = g_strcmp0(g_getenv(VARIABLE_EXACT), "1") == 0,
        .arguments = run_settings.arguments,
        .despite_seccomp = run_settings.despite_seccomp,
    };
    struct attachment attachment;
    struct compact_capture compact = {0};
    struct report *report = NULL;
    GError *error = NULL;
    bool is_kept = true;
    int pidfd = process_open(target->pid);

    if (attachment_begin(&attachment, target, &options, &error)) {
        watch(&attachment, signal_fd);
        if (attachment_end(&attachment, &error))
            attached_capture_make(&attachment, pidfd, &compact, &error);
        if (attachment.has_ended)
            print_notice("%s has ended, or executed another program", target->program);
    }
    attachment_close(&attachment);
    if (!error) {
        is_kept =
            !run_settings.capture || attached_capture_keep(&compact, target, run_settings.capture);
        allow_interrupt();
        report = load(&compact, reader, &error);
    }
    compact_capture_clear(&compact);
    int status = report ? write_report(report, target) : fail(error);
    return status || is_kept ? status : STATUS_OWN_FAILURE;
}

/* For a process that was started with heapjam, and is recording all the time. */
static struct report *window_of_preloaded(const struct target *target, const char *capture,
                                          struct input_reader *reader, GError **error)
{
    if (!capture) {
        target_refuse(
            target, error,
            "heapjam is already preloaded into it, and has no live capture: it reports when the "
            "process ends. For a window, start a threaded process with " VARIABLE_CAPTURE "=FILE");
        return NULL;
    }
    if (run_settings.capture) {
        target_refuse(target, error,
                      "heapjam is already preloaded into it, and a window has no capture of its "
                      "own. Use -o FILE.json");
        return NULL;
    }
    announce(target, "heapjam is already preloaded, so this is a window of");
    return window_of_next(reader, capture, MAX(run_settings.seconds, 0), NULL, error);
}

static int attach_to(struct target *target, struct input_reader *reader)
{
    static const int stopping_signals[] = {SIGINT, SIGTERM, SIGHUP, 0};
    g_autofree char *capture = NULL;
    GError *error = NULL;

    if (!run_output_check(target->program))
        return STATUS_OWN_FAILURE;
    if (target_is_preloaded(target, &capture)) {
        struct report *report = window_of_preloaded(target, capture, reader, &error);
        return report ? write_report(report, target) : fail(error);
    }
    if (!target_check(target, run_settings.despite_seccomp, &error))
        return fail(error);
    int signal_fd = signals_block(stopping_signals);
    return signal_fd < 0 ? STATUS_OWN_FAILURE : trace(target, reader, signal_fd);
}

/* Its files have other paths in another mount namespace. This one lasts after it has ended. */
static struct input_reader *reader_for(const struct target *target)
{
    int root =
        open(intern_printf("/proc/%d/root", target->member), O_PATH | O_DIRECTORY | O_CLOEXEC);

    symbol_settings.sysroot = root < 0 ? NULL : intern_printf("/proc/self/fd/%d", root);
    return input_reader_new(symbol_places());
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
    if (target_open(&target, (pid_t)pid, &error)) {
        struct input_reader *reader = reader_for(&target);
        status = attach_to(&target, reader);
        input_reader_free(reader);
    } else {
        status = fail(error);
    }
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
        "The exit status is 0, 124 (--fail-above) or 125 (heapjam failed).\n",
    .examples = "  heapjam attach --seconds 30 $(pidof server)\n"
                "  heapjam attach -o incident.html -o incident.json 4242\n",
    .options = attach_options,
    .min_operands = 1,
    .max_operands = 1,
    .usage_status = STATUS_OWN_FAILURE,
    .run = run,
};
