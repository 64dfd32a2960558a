#include "report/load/window.h"

#include "report/analysis/between.h"
#include "report/display/figures.h"
#include "report/model/span.h"

bool window_follow(struct follower *follower, struct input_reader *reader, const char *path,
                   GError **error)
{
    if (!follower_open(follower, reader, path, error))
        return false;
    if (follower->end) {
        g_set_error(
            error, REPORT_ERROR, 0,
            "%s is not the capture of a running process, so nothing more will happen in it. "
            "For the time between two saved snapshots, use 'heapjam report --base'",
            path);
        return false;
    }
    follower_catch_signals(follower);
    return true;
}

static struct report *wait_for_window(struct follower *follower, double seconds,
                                      const char **cut_short, GError **error)
{
    follower_wait(follower,
                  (int64_t)((seconds > 0 ? seconds : WINDOW_MAX_SECONDS) * G_USEC_PER_SEC));
    if (!follower_read(follower, error))
        return NULL;
    if (!follower->earlier) {
        g_set_error(error, REPORT_ERROR, 0,
                    "another process has written over %s, so the window is lost. Put %%p in the "
                    "capture's name to give each process its own",
                    follower->path);
        return NULL;
    }

    struct report *window = follower_window(follower);
    if (follower->end > FOLLOW_INTERRUPTED) {
        const char *remark =
            intern_printf("The window was cut short after %s: %s.",
                          words_duration(report_only_process(window)->duration_ns).text,
                          follower_end_text(follower));
        g_ptr_array_add(window->remarks, (void *)remark);
        if (cut_short)
            *cut_short = remark;
    }
    return window;
}

struct report *window_of_next(struct input_reader *reader, const char *path, double seconds,
                              const char **cut_short, GError **error)
{
    struct follower follower;
    struct report *window = NULL;

    if (window_follow(&follower, reader, path, error))
        window = wait_for_window(&follower, seconds, cut_short, error);
    follower_close(&follower);
    return window;
}

struct snapshot {
    const char *path;
    struct report *report;
};

static const char *how_they_differ(const struct process *a, const struct process *b)
{
    if (a->host != b->host)
        return "they ran on different machines";
    if (a->pid != b->pid)
        return intern_printf("their pids are %u and %u", a->pid, b->pid);
    if (!a->start_realtime_ns || !b->start_realtime_ns)
        return "one does not say when its process started";
    return "they have one pid, but started at different times, as after an exec or a restart";
}

/* Returns NULL if there is a time between the two. */
static const char *obstacle_between(struct snapshot earlier, struct snapshot later)
{
    const struct process *a = report_only_process(earlier.report),
                         *b = report_only_process(later.report);

    if (!a || !b)
        return intern_printf(
            "%s is a merge of several reports. --base needs two snapshots of one process",
            a ? later.path : earlier.path);
    if (!process_is_same(a, b))
        return intern_printf(
            "%s and %s are not of one process: %s. To compare two runs, use 'heapjam diff'",
            earlier.path, later.path, how_they_differ(a, b));
    if (!reports_are_snapshots(earlier.report, later.report))
        return intern_printf("%s is a window already. --base needs two snapshots, as 'heapjam "
                             "report -o FILE.json CAPTURE' makes",
                             a->window_offset_ns ? earlier.path : later.path);
    if (snapshot_is_earlier(later.report, earlier.report))
        return intern_printf("%s is later than %s. Give the earlier snapshot to --base",
                             earlier.path, later.path);
    if (!snapshot_is_earlier(earlier.report, later.report))
        return intern_printf("%s and %s end at the same moment, so there is no time between them",
                             earlier.path, later.path);
    return NULL;
}

struct report *window_between_files(struct input_reader *reader, const char *earlier_path,
                                    const char *later_path, GError **error)
{
    struct snapshot earlier = {earlier_path, input_reader_load(reader, earlier_path, error)};
    struct snapshot later = {later_path,
                             earlier.report ? input_reader_load(reader, later_path, error) : NULL};
    const char *obstacle = later.report ? obstacle_between(earlier, later) : NULL;
    struct report *window = NULL;

    if (obstacle)
        g_set_error_literal(error, REPORT_ERROR, 0, obstacle);
    else if (later.report)
        window = report_between(earlier.report, later.report);
    report_free(earlier.report);
    report_free(later.report);
    return window;
}
