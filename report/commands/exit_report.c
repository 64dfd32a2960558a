/* heapjam exit-report: the library runs this when the traced process ends. That process is waiting,
 * so no debuginfod server is asked. Any status but 0 makes the library print a raw report
 * itself. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/commands/commands.h"
#include "report/launch/launch.h"

enum {
    LOG_FD = 3
};

static struct {
    const char *format, *log;
    unsigned top;
    int sort;
    bool quiet;
} settings = {.format = "text"};

static bool write_log(const struct format *format, const struct report *report)
{
    FILE *log = fdopen(LOG_FD, "w");
    if (!log) {
        print_notice("cannot write %s: descriptor %d is not open for writing", settings.log,
                     LOG_FD);
        return false;
    }
    GError *error = NULL;
    bool written = output_to_stream(log, settings.log, format, report, settings.top, &error);
    if (!written)
        print_failure(error);
    if (fclose(log) != 0 && written) {
        print_notice("cannot write %s: %s", settings.log, g_strerror(errno));
        return false;
    }
    return written;
}

static void write_summary(const struct report *report, const struct format *log_format)
{
    struct text_options options = text_options_for(stderr, settings.top);

    options.log_name = log_format ? intern_string(settings.log) : NULL;
    options.log_is_text = log_format && format_is_text(log_format);
    text_write_summary(stderr, report, &options);
}

static int run(const struct command *self, char **operands G_GNUC_UNUSED)
{
    const struct format *format = format_named(settings.format);
    if (!format)
        return command_usage_error(self, "--format takes %s", format_names());
    fill_closed_descriptors(LOG_FD, O_RDONLY); /* The traced process may have closed any. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    GError *error = NULL;
    struct symbolizer *symbolizer =
        symbolizer_new(&(struct symbolizer_options){.skip_libc_lines = format_is_text(format)});
    struct report *report = report_load_fd(STDIN_FILENO, "the host's capture", symbolizer, &error);
    symbolizer_free(symbolizer);
    if (!report)
        return print_failure(error);
    report_rank(report, (enum sort_key)settings.sort);

    /* The log comes first, because stderr may be a pipe that nobody reads. */
    bool logged = settings.log && write_log(format, report);
    if (!settings.quiet)
        write_summary(report, logged ? format : NULL);
    report_free(report);
    return 0;
}

const struct command exit_report_command = {
    .name = "exit-report",
    .operands = "< CAPTURE",
    .description = "libheapjam.so runs this when its host ends. It may change with any release:\n"
                   "use 'heapjam report' instead.\n",
    .options =
        (const struct command_option[]){
            {"format", 0, "FORMAT", "the log's format", .text = &settings.format},
            {"sort", 0, "KEY", "count or wait", .choice = &settings.sort, .choices = sort_names},
            {"top", 0, "N", "stacks to show in text", .number = &settings.top, .min = 1,
             .max = UINT_MAX},
            {"quiet", 0, NULL, "print no summary", .flag = &settings.quiet},
            {"log", 0, "NAME", "write a log to descriptor 3, and call it NAME",
             .text = &settings.log},
            {0},
        },
    .run = run,
};
