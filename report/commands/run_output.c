#include "report/commands/run_output.h"

#include <errno.h>
#include <unistd.h>

#include "report/analysis/emphasis.h"
#include "report/commands/output.h"
#include "report/commands/run_settings.h"
#include "report/display/terminal.h"
#include "report/formats/text_summary.h"
#include "report/launch/vacant_path.h"

static bool can_write_to(const char *pattern, const char *what, const char *program)
{
    if (!pattern || path_is_off(pattern))
        return true;
    g_autofree char *path = vacant_path(
        &(struct path_request){.pattern = pattern, .pid = getpid(), .program = program}, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    bool is_device = access(path, F_OK) == 0 && !g_file_test(path, G_FILE_TEST_IS_REGULAR);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        errno = EISDIR;
    else if (is_device || g_str_has_prefix(path, "/dev/std") || access(folder, W_OK | X_OK) == 0)
        return true;
    print_message("cannot write the %s %s: %s. Name a file in a directory that you may write to",
                  what, pattern, g_strerror(errno));
    return false;
}

static const struct format *log_format(const char *path)
{
    return run_settings.format ? format_named(run_settings.format) : format_for_path(path);
}

bool run_output_check(const char *program)
{
    return can_write_to(run_settings.log, "log", program) &&
           can_write_to(run_settings.capture, "capture", program);
}

bool run_output_log(const struct report *report, pid_t pid, const char *program, char **path)
{
    const char *pattern = run_settings.log;
    if (path_is_off(pattern) || (!pattern && !report_is_eventful(report)))
        return true;

    GError *error = NULL;
    const char *notice = NULL;
    struct path_request request = {
        .pattern = pattern ? pattern : DEFAULT_LOG, .pid = pid, .program = program};
    *path = vacant_path(&request, &notice);
    if (output_to_path(*path, log_format(*path), report, run_settings.top, &error)) {
        if (notice)
            print_message("%s", notice);
        return true;
    }
    print_failure(error);
    g_clear_pointer(path, g_free);
    return false;
}

void run_output_summary(const struct report *report, const char *log)
{
    struct text_options options = {
        .top = run_settings.top,
        .colour = stream_has_colour(stderr),
        .columns = stream_columns(stderr),
        .log_name = intern_string(log),
        .log_is_text = log && format_is_text(log_format(log)),
    };
    text_write_summary(stderr, report, &options);
}
