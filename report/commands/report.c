/* heapjam report: captures and JSON reports in, any format out. */
#include "report/commands/commands.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "report/analysis/analysis.h"
#include "report/launch/launch.h"

/* heapjam report --every: a report for each interval of a live capture. */

#define EVERY_PATTERN_FORMS "%t, %n, %p, %e, %h and %%"

struct every {
    double seconds;
    struct outputs outputs; /* whose paths are valid patterns */
    enum sort_key sort;
};

enum {
    /* Two shorter intervals may start within one second. */
    WHOLE_SECONDS_FROM = 2,
};

struct series {
    const struct every *every;
    struct follower follower;
    unsigned number; /* of the latest window */
};

/* In UTC, so that names sort by time even when the clocks go back. */
static char *time_text(uint64_t start_ns, bool with_fraction)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) start = g_date_time_add(epoch, (GTimeSpan)(start_ns / 1000));
    return g_date_time_format(start, with_fraction ? "%Y%m%dT%H%M%S.%fZ" : "%Y%m%dT%H%M%SZ");
}

/* A name from the capture must not lead into another folder. */
static char *safe_name(const char *name)
{
    char *safe = g_strdelimit(g_strdup(name && *name ? name : "unknown"), "/", '_');
    if (*safe == '.')
        *safe = '_';
    return safe;
}

static char *expand(const struct series *series, const char *pattern, const struct process *process)
{
    g_autofree char *program = safe_name(process_program(process)),
                    *host = safe_name(process->host);
    g_autofree char *time =
        time_text(process->start_realtime_ns, series->every->seconds < WHOLE_SECONDS_FROM);

    return path_of_pattern(pattern,
                           &(struct pattern_values){process->pid, program, host, time,
                                                    intern_printf("%06u", series->number)});
}

static bool is_stream(const char *path)
{
    struct stat file;
    return is_same_file(path, "/dev/stdout") || is_same_file(path, "/dev/stderr") ||
           (stat(path, &file) == 0 && !S_ISREG(file.st_mode));
}

/* Windows never replace one another: a pattern that can't tell them apart gets their time, and
 * numbering goes on after the files of an earlier run. */
static char *window_path(struct series *series, const char *pattern, const struct process *process)
{
    for (; pattern_has(pattern, 'n'); series->number++) {
        g_autofree char *path = expand(series, pattern, process);
        if (!g_file_test(path, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&path);
    }
    if (!pattern_has(pattern, 't') && !is_stream(pattern)) {
        size_t stem = strlen(pattern) - pattern_ending_bytes(pattern);
        g_autofree char *timed = g_strdup_printf("%.*s.%%t%s", (int)stem, pattern, pattern + stem);
        return expand(series, timed, process);
    }
    return expand(series, pattern, process);
}

/* A format of counters gets the whole life so far, and any other the window, if there is one. */
static bool write_outputs(struct series *series, const struct report *window)
{
    const struct outputs *outputs = &series->every->outputs;
    const struct report *latest = series->follower.latest;
    const struct process *process = report_only_process(window ? window : latest);
    bool complete = true;

    series->number += window != NULL;
    ptr_array_for_each(const char, pattern, outputs->paths) {
        const struct format *format = outputs_format(outputs, pattern);
        bool cumulative = format->writer->cumulative;
        if (!window && !cumulative)
            continue;

        g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(paths, !pattern     ? NULL
                               : cumulative ? expand(series, pattern, process)
                                            : window_path(series, pattern, process));
        complete &= outputs_write(&(struct outputs){paths, format->name, outputs->top},
                                  cumulative ? latest : window, NULL);
    }
    return complete;
}

static bool write_latest(struct series *series)
{
    intern_scratch_begin();
    struct report *window = series->follower.earlier ? follower_window(&series->follower) : NULL;
    if (window)
        report_rank(window, series->every->sort);
    bool written = write_outputs(series, window);
    report_free(window);
    intern_scratch_end();
    return written;
}

static int follow(struct series *series)
{
    struct follower *follower = &series->follower;
    GError *error = NULL;

    if (follower->latest->allocator.coverage != COVERAGE_FULL)
        print_notice("not every wait can be seen. %s",
                     intern_or_empty(follower->latest->allocator.note));
    while (write_latest(series)) {
        if (follower->end > FOLLOW_INTERRUPTED)
            print_notice("%s: %s, so there are no more windows", follower->path,
                         follower_end_text(follower));
        if (follower->end)
            return follower->end >= FOLLOW_FILE_REMOVED ? STATUS_FAILED : 0;
        follower_wait(follower, (int64_t)(series->every->seconds * G_USEC_PER_SEC));
        if (!follower_read(follower, &error))
            return print_failure(error);
    }
    return STATUS_FAILED;
}

/* Goes on until the host ends, or SIGINT or SIGTERM comes. Returns the exit status. */
static int report_every(const struct every *every, struct input_reader *reader, const char *capture)
{
    struct series series = {.every = every};
    GError *error = NULL;
    int status = window_follow(&series.follower, reader, capture, &error) ? follow(&series)
                                                                          : print_failure(error);

    follower_close(&series.follower);
    return status;
}

static struct {
    const char *format, *base;
    double seconds, every; /* below 0 unless given */
    GPtrArray *outputs;
    unsigned top;
    int sort;
} settings = {.seconds = -1, .every = -1};

static const char *input_same_as(const char *output, char **inputs)
{
    if (!g_file_test(output, G_FILE_TEST_IS_REGULAR))
        return NULL;
    if (settings.base && is_same_file(output, settings.base))
        return settings.base;
    for (; *inputs; inputs++) {
        if (is_same_file(output, strcmp(*inputs, "-") == 0 ? "/dev/stdin" : *inputs))
            return *inputs;
    }
    return NULL;
}

static void print_caveats(const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);
    ptr_array_for_each(const char, caveat, caveats)
        print_notice("%s", caveat);
}

/* As struct outputs has them. */
static GPtrArray *output_paths(void)
{
    GPtrArray *paths = g_ptr_array_new();
    for (guint i = 0; i < (settings.outputs ? settings.outputs->len : 1); i++) {
        const char *path = settings.outputs ? settings.outputs->pdata[i] : "-";
        g_ptr_array_add(paths, strcmp(path, "-") == 0 ? NULL : (void *)path);
    }
    return paths;
}

static bool write_report(const GPtrArray *paths, const struct report *report)
{
    struct outputs outputs = {paths, settings.format, settings.top};
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    bool complete = outputs_write(&outputs, report, written), hides_caveats = false;

    for (guint i = 0; i < written->len; i++)
        hides_caveats |= outputs_format(&outputs, written->pdata[i])->writer->hides_caveats;
    if (hides_caveats)
        print_caveats(report);
    return complete;
}

/* Returns 0, or the status for bad usage. */
static int check_window_options(const struct command *self, char **inputs, const GPtrArray *paths)
{
    int given = (settings.base != NULL) + (settings.seconds >= 0) + (settings.every >= 0);
    const char *name = settings.base ? "--base" : settings.every >= 0 ? "--every" : "--seconds";
    double seconds = MAX(settings.seconds, settings.every);

    if (given > 1)
        return command_usage_error(self, "give only one of --seconds, --base and --every");
    if (given && inputs[1])
        return command_usage_error(self, "%s takes one FILE, since a window is of one process",
                                   name);
    if (seconds >= 0 && (seconds < WINDOW_MIN_SECONDS || seconds > WINDOW_MAX_SECONDS))
        return command_usage_error(self, "%s takes %g to %.0f seconds, not %g", name,
                                   WINDOW_MIN_SECONDS, WINDOW_MAX_SECONDS, seconds);
    if (seconds >= 0 && g_strcmp0(*inputs, "-") == 0)
        return command_usage_error(self, "%s needs the name of a capture, not standard input",
                                   name);
    for (guint i = 0; settings.every >= 0 && i < paths->len; i++)
        if (paths->pdata[i] && !pattern_is_valid(paths->pdata[i], "tn" PATTERN_LETTERS))
            return command_usage_error(self, "with --every, -o knows only %s, but has '%s'",
                                       EVERY_PATTERN_FORMS, (const char *)paths->pdata[i]);
    return 0;
}

/* A window that was cut short is written, and yet is a failure: it is not what was asked for. */
static int report_once(struct input_reader *reader, char **inputs, const GPtrArray *paths)
{
    GError *error = NULL;
    const char *cut_short = NULL;
    struct report *report;

    if (settings.base)
        report = window_between_files(reader, settings.base, *inputs, &error);
    else if (settings.seconds >= 0)
        report = window_of_next(reader, *inputs, settings.seconds, &cut_short, &error);
    else
        report = inputs_merge(reader, inputs, &error);
    if (!report)
        return print_failure(error);
    report_rank(report, (enum sort_key)settings.sort);

    bool written = write_report(paths, report);
    report_free(report);
    if (cut_short)
        print_notice("%s", cut_short);
    return written && !cut_short ? 0 : STATUS_FAILED;
}

static int run(const struct command *self, char **inputs)
{
    g_autoptr(GPtrArray) paths = output_paths();
    if (settings.format && !format_named(settings.format))
        return command_usage_error(self, "--format takes %s, not '%s'", format_names(),
                                   settings.format);
    ptr_array_for_each(const char, path, paths)
        if (path && input_same_as(path, inputs))
            return command_usage_error(self,
                                       "-o %s would destroy the input %s. Choose another name",
                                       path, input_same_as(path, inputs));

    int status = check_window_options(self, inputs, paths);
    if (status)
        return status;

    struct input_reader *reader = input_reader_new(symbol_places());
    struct every every = {
        settings.every, {paths, settings.format, settings.top}, (enum sort_key)settings.sort};
    status = settings.every >= 0 ? report_every(&every, reader, *inputs)
                                 : report_once(reader, inputs, paths);
    input_reader_free(reader);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "turn captures or JSON reports into text, a flame graph or a profile",
    .operands = "FILE...",
    .description = "Reads captures and JSON reports, merges them by function name, and writes one\n"
                   "report. A capture may belong to a process that is still running, or that was\n"
                   "killed. The FILE - is standard input. --seconds, --base and --every report a\n"
                   "window of time in the life of one process, and leave out what came before.\n",
    .examples = "  heapjam report server.capture\n"
                "  heapjam report --sort wait --top 20 server.capture\n"
                "  heapjam report --seconds 30 server.capture\n"
                "  heapjam report --every 60 -o 'waits-%t.pb.gz' -o server.prom server.capture\n"
                "  heapjam report -o fleet.html hosts/*.json\n"
                "  heapjam report -o waits.pb.gz server.capture && go tool pprof -top waits.pb.gz\n"
                "  heapjam report --format folded server.capture | flamegraph.pl > waits.svg\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "{} (default: from the output's ending, else text)",
             .text = &settings.format, .help_insert = format_names},
            {"output", 'o', "FILE",
             "write to FILE instead of standard output; repeat it for several files",
             .list = &settings.outputs},
            {"sort", 's', "KEY",
             "rank stacks, and weigh flame graphs, by count (default) or by wait time (wait)",
             .choice = &settings.sort, .choices = sort_names},
            {"top", 'n', "N", "stacks to show in text (default: {}); other formats have them all",
             .help_insert = command_default_top, .number = &settings.top, .min = 1, .max = INT_MAX},
            DEBUG_DIR_OPTION,
            SYSROOT_OPTION,
            {"seconds", 0, "N", "report the next N seconds of a live capture",
             .real = &settings.seconds},
            {"base", 0, "EARLIER",
             "report the time between this snapshot and FILE, a later one of the same process",
             .text = &settings.base},
            {"every", 0, "N",
             "report each N seconds of a live capture, until its process ends; in the output's "
             "name, %t is the time and %n a number",
             .real = &settings.every},
            {0},
        },
    .min_operands = 1,
    .run = run,
};
