#include "report/commands/run_output.h"

#include <errno.h>
#include <unistd.h>

#include "report/analysis/emphasis.h"
#include "report/commands/gate.h"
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
    print_notice("cannot write the %s %s: %s. Name a file in a directory that you may write to",
                 what, pattern, g_strerror(errno));
    return false;
}

/* Whether the only log that was written is text. */
static bool log_is_text;

bool run_output_check(const char *program)
{
    for (guint i = 0; run_settings.logs && i < run_settings.logs->len; i++)
        if (!can_write_to(run_settings.logs->pdata[i], "log", program))
            return false;
    return can_write_to(run_settings.capture, "capture", program);
}

static void add_path(GPtrArray *paths, GPtrArray *notices, const char *pattern, pid_t pid,
                     const char *program)
{
    const char *notice = NULL;
    struct path_request request = {.pattern = pattern, .pid = pid, .program = program};
    g_ptr_array_add(paths, vacant_path(&request, &notice));
    if (notice)
        g_ptr_array_add(notices, (void *)notice);
}

bool run_output_log(const struct report *report, pid_t pid, const char *program, char **path)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) written = g_ptr_array_new(), notices = g_ptr_array_new();

    if (!run_settings.logs && report_is_eventful(report))
        add_path(paths, notices, DEFAULT_LOG, pid, program);
    for (guint i = 0; run_settings.logs && i < run_settings.logs->len; i++)
        add_path(paths, notices, run_settings.logs->pdata[i], pid, program);

    struct outputs outputs = {paths, run_settings.format, run_settings.top};
    bool complete = outputs_write(&outputs, report, written);
    for (guint i = 0; i < notices->len; i++)
        print_notice("%s", (const char *)notices->pdata[i]);
    if (!written->len)
        return complete;
    log_is_text = written->len == 1 && format_is_text(outputs_format(&outputs, written->pdata[0]));
    g_ptr_array_add(written, NULL);
    *path = g_strjoinv(", ", (char **)written->pdata);
    return complete;
}

void run_output_summary(const struct report *report, const char *log)
{
    struct text_options options = {
        .top = run_settings.top,
        .colour = stream_has_colour(stderr),
        .columns = stream_columns(stderr),
        .log_name = intern_string(log),
        .log_is_text = log_is_text,
    };
    text_write_summary(stderr, report, &options);
}

int run_output_gate(const struct report *report)
{
    if (run_settings.fail_above < 0)
        return 0;
    return gate_on_limit(report, run_settings.fail_above, run_settings.ignored);
}
