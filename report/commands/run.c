/* heapjam run: traces a command and its descendants, and reports on them as one. */
#include <string.h>
#include <sys/wait.h>

#include "report/analysis/analysis.h"
#include "report/commands/commands.h"
#include "report/launch/launch.h"
#include "report/load/load.h"

static void write_summary(const struct trace *trace, const struct report *report, const char *log)
{
    if (trace->seen && !run_settings.quiet)
        run_output_summary(report, log);
    else if (trace->unseen > (trace->obstacle.text != NULL) ||
             (!trace->seen && !trace->unseen && !run_settings.quiet))
        print_notice("%s", report->allocator.note ? report->allocator.note : "nothing was seen");
}

/* Reports, and closes the trace. Returns the exit status for a command that succeeded. */
static const struct allocator_descriptor *libc_of(struct obstacle command)
{
    return command.uses_musl ? &musl_descriptor : &glibc_descriptor;
}

/* A loader passes over a library in LD_PRELOAD that it can't find, and musl's says nothing. */
static void remark_on_other_libc(const struct trace *trace, struct report *report)
{
    array_for_each(const struct allocator, each, report->allocators) {
        const struct allocator_descriptor *used = allocator_descriptor_named(each->name);
        if (run_settings.allocator && used->is_libc && used != libc_of(trace->obstacle))
            g_ptr_array_add(report->remarks,
                            (void *)intern_printf(
                                "--allocator chose a library for %s, which the command uses, so "
                                "programs that use %s kept its malloc. Trace those directly.",
                                libc_of(trace->obstacle)->name, used->name));
    }
}

static int report_and_close(struct trace *trace, const struct command_outcome *outcome)
{
    trace_finish(trace);
    supervise_allow_interrupt(trace);
    struct input_reader *reader = input_reader_new(symbol_places());
    struct report *report = trace_report(trace, reader);
    input_reader_free(reader);
    g_autoptr(GPtrArray) escaped =
        escapes_remarks(&trace->escapes, run_settings.ignored, trace->obstacle.interpreter);
    g_ptr_array_extend(report->remarks, escaped, NULL, NULL);
    remark_on_other_libc(trace, report);
    report_rank(report, run_settings.sort < 0 ? SORT_COUNT : (enum sort_key)run_settings.sort);

    trace_finish(trace); /* for the kept captures of those that have ended meanwhile */

    /* Files come first, because stderr may be a pipe that nobody reads. */
    g_autofree char *log = NULL;
    bool logged = run_output_log(report, trace->pid, text_file_name(*trace->options.command), &log);
    bool kept = kept_captures_check(&trace->kept);
    write_summary(trace, report, log);
    for (guint i = 0; !trace->seen && !run_settings.quiet && i < escaped->len; i++)
        print_notice("%s", (const char *)escaped->pdata[i]);
    int status = run_output_gate(report);
    report_free(report);

    bool saved = kept && (logged || !run_settings.logs);
    if (outcome->descendants_running)
        print_notice("the command left processes running, and what they do from now on is not in "
                     "this report (--wait waits for them). They go on writing captures to %s; "
                     "remove %s when they have ended",
                     trace->scratch.captures, trace->scratch.folder);
    else if (!saved)
        print_notice("the captures are left in %s, for 'heapjam report' to read",
                     trace->scratch.captures);
    trace_close(trace, outcome->descendants_running || !saved);
    return status || saved ? status : STATUS_OWN_FAILURE;
}

static bool prepare(struct trace *trace, char **command)
{
    GError *error = NULL;
    struct trace_options options = {
        .command = command,
        .release_stack = run_settings.release_stack,
        .use_debuginfod = true,
        .keeps_arguments = run_settings.arguments,
        .keep = run_settings.capture,
    };
    if (!run_output_check(text_file_name(*command)))
        return false;
    if (run_settings.allocator) {
        g_autofree char *library = library_find_allocator(run_settings.allocator,
                                                          libc_of(obstacle_find(*command)), &error);
        options.allocator = g_intern_string(library);
    }
    g_auto(GStrv) environment = run_settings_environment();
    if (!error && trace_open(trace, &options, environment, &error))
        return true;
    print_failure(error);
    return false;
}

static int run(const struct command *self, char **command)
{
    int status = run_settings_complete(self);
    if (status)
        return status;
    struct trace trace;
    int signal_fd = supervise_prepare();
    if (signal_fd < 0 || !prepare(&trace, command))
        return STATUS_OWN_FAILURE;
    if (trace.obstacle.text)
        print_notice("%s It runs all the same.", trace.obstacle.text);

    struct command_outcome outcome = {0};
    status = supervise(&trace, signal_fd, run_settings.wait, &outcome);
    if (status) {
        trace_close(&trace, false);
        return status;
    }
    status = report_and_close(&trace, &outcome);
    if (WIFSIGNALED(outcome.wait_status))
        signals_exit_by(WTERMSIG(outcome.wait_status));
    return WEXITSTATUS(outcome.wait_status) ? WEXITSTATUS(outcome.wait_status) : status;
}

const struct command run_command = {
    .name = "run",
    .summary = "trace a command and its children",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .description =
        "Runs COMMAND with heapjam preloaded. When it has ended, even by SIGKILL, prints\n"
        "one summary and writes one log for it and all its descendants.\n\n"
        "The exit status is the command's. If that is 0, it may be 124 (a gate failed) or\n"
        "125 (heapjam failed, or a gate could not see). It is 126 if the command\n"
        "cannot be run and 127 if it is not found. HEAPJAM_TOP, _LOG, _FORMAT, _SORT,\n"
        "_DEPTH, _UNWIND, _CAPTURE, _ARGUMENTS and _QUIET are the defaults for their\n"
        "options.\n",
    .examples = "  heapjam run -- ./server --port 8080\n"
                "  heapjam run --allocator jemalloc -o report.html -- ./server\n"
                "  heapjam run --fail-on severe -- make check\n",
    .options = run_options,
    .min_operands = 1,
    .takes_command = true,
    .usage_status = STATUS_OWN_FAILURE,
    .run = run,
};
