/* The log and the summary that `run` and `attach` end with, as run_settings has them. */
#include "report/commands/commands.h"

#include <errno.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/launch/launch.h"

static bool can_write_to(const char *pattern, const char *what, const char *program)
{
    if (!pattern || path_is_off(pattern))
        return true;
    g_autofree char *path =
        path_requested(&(struct path_request){pattern, getpid(), program, false});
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
    claimed_files_begin_run();
    for (guint i = 0; run_settings.logs && i < run_settings.logs->len; i++)
        if (!can_write_to(run_settings.logs->pdata[i], "log", program))
            return false;
    return can_write_to(run_settings.capture, "capture", program);
}

/* A file that is named twice is claimed once. Returns false after printing why it can't be. */
static bool add_log(GArray *files, GPtrArray *paths, const struct path_request *request)
{
    g_autofree char *path = path_requested(request);

    for (guint i = 0; i < paths->len; i++) {
        if (is_same_file(path, paths->pdata[i])) {
            g_ptr_array_add(paths, g_steal_pointer(&path));
            return true;
        }
    }
    struct claimed_file file = claimed_file_take(request);
    GError *error = NULL;
    g_array_append_val(files, file);
    if (!file.error) {
        g_ptr_array_add(paths, g_strdup(file.path));
        return true;
    }
    errno = file.error;
    output_failed(file.path, &error);
    print_failure(error);
    return false;
}

bool run_output_log(const struct report *report, pid_t pid, const char *program, char **path)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    g_autoptr(GArray) files = array_new(struct claimed_file);
    struct path_request request = {DEFAULT_LOG, pid, program, false};
    bool complete = true;

    if (!run_settings.logs && report_is_eventful(report))
        complete = add_log(files, paths, &request);
    for (guint i = 0; run_settings.logs && i < run_settings.logs->len; i++) {
        request.pattern = run_settings.logs->pdata[i];
        complete &= add_log(files, paths, &request);
    }

    struct outputs outputs = {paths, run_settings.format, run_settings.top};
    complete &= outputs_write(&outputs, report, written);
    array_for_each(struct claimed_file, file, files) {
        if (file->notice)
            print_notice("%s", file->notice);
        claimed_file_release(file);
    }
    if (!written->len)
        return complete;
    log_is_text = written->len == 1 && format_is_text(outputs_format(&outputs, written->pdata[0]));
    g_ptr_array_add(written, NULL);
    *path = g_strjoinv(", ", (char **)written->pdata);
    return complete;
}

void run_output_summary(const struct report *report, const char *log)
{
    struct text_options options = text_options_for(stderr, run_settings.top);

    options.log_name = intern_string(log);
    options.log_is_text = log_is_text;
    text_write_summary(stderr, report, &options);
}

int run_output_gate(const struct report *report)
{
    int of_waits = run_settings.fail_above < 0
                       ? 0
                       : gate_on_limit(report, run_settings.fail_above, run_settings.ignored);

    if (run_settings.fail_on < 0)
        return of_waits;
    return gate_status_of_both(
        of_waits,
        gate_on_severity(report, (enum severity)(SEVERITY_MODERATE + run_settings.fail_on),
                         run_settings.ignored));
}
