#include "report/commands/report_every.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "collector/common/pattern.h"
#include "report/analysis/rank.h"
#include "report/analysis/verdict.h"
#include "report/display/terminal.h"
#include "report/load/window.h"
#include "report/model/span.h"

enum {
    /* Two shorter intervals may start within one second. */
    WHOLE_SECONDS_FROM = 2,
};

struct series {
    const struct every *every;
    struct follower follower;
    unsigned number; /* of the latest window */
};

bool every_pattern_is_valid(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("tnpeh%", at[1]))
            return false;
    return true;
}

static bool has_form(const char *pattern, char letter)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (at[1] == letter)
            return true;
    return false;
}

/* In UTC, so that names sort by time even when the clocks go back. */
static void append_time(GString *path, uint64_t realtime_ns, bool with_fraction)
{
    time_t seconds = (time_t)(realtime_ns / 1000000000);
    struct tm utc;
    char text[64] = "";

    if (gmtime_r(&seconds, &utc))
        strftime(text, sizeof text, "%Y%m%dT%H%M%S", &utc);
    g_string_append(path, text);
    if (with_fraction)
        g_string_append_printf(path, ".%06u", (unsigned)(realtime_ns / 1000 % 1000000));
    g_string_append_c(path, 'Z');
}

/* A name from the capture must not lead into another folder. */
static void append_name(GString *path, const char *name)
{
    g_autofree char *own = g_strdelimit(g_strdup(name && *name ? name : "unknown"), "/", '_');
    if (*own == '.')
        *own = '_';
    g_string_append(path, own);
}

static char *expand(const struct series *series, const char *pattern, const struct process *process)
{
    GString *path = g_string_new(NULL);

    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            g_string_append_c(path, *at);
        else if (*at == 't')
            append_time(path, process->start_realtime_ns,
                        series->every->seconds < WHOLE_SECONDS_FROM);
        else if (*at == 'n')
            g_string_append_printf(path, "%06u", series->number);
        else if (*at == 'p')
            g_string_append_printf(path, "%u", process->pid);
        else if (*at == 'h')
            append_name(path, process->host);
        else
            append_name(path,
                        process->command->len ? path_basename(process->command->pdata[0]) : NULL);
    }
    return g_string_free(path, FALSE);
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
    for (; has_form(pattern, 'n'); series->number++) {
        g_autofree char *path = expand(series, pattern, process);
        if (!g_file_test(path, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&path);
    }
    if (!has_form(pattern, 't') && !is_stream(pattern)) {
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
    for (guint i = 0; i < outputs->paths->len; i++) {
        const char *pattern = outputs->paths->pdata[i];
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

int report_every(const struct every *every, struct input_reader *reader, const char *capture)
{
    struct series series = {.every = every};
    GError *error = NULL;
    int status = window_follow(&series.follower, reader, capture, &error) ? follow(&series)
                                                                          : print_failure(error);

    follower_close(&series.follower);
    return status;
}
