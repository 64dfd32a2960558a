/* Reports of a window of time, from a live capture or from two files. */
#include "report/load/load.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"

enum {
    POLL_US = 50000, /* for the host's end */
    RETRY_US = 2000,
    RETRIES = 3,
    /* A capture's timeline gets coarser with age: after a week, an interval is hours long. So we
     * make our own, of this many steps, from readings that take a small part of our time. */
    STEPS = 32,
    STEP_MIN_US = 100000,
    STEP_REST_FACTOR = 20,
};

/* How far a host had got at one reading. */
struct mark {
    uint64_t moment_ns;
    struct waits waits;
};

static struct mark mark_of(const struct report *report)
{
    return (struct mark){report_only_process(report)->duration_ns,
                         {report->totals.count, report_waiting_ns(report)}};
}

static struct report *read_host(struct follower *follower, GError **error)
{
    lseek(follower->fd, 0, SEEK_SET);
    return input_reader_load_fd(follower->reader, follower->fd, follower->path, false, error);
}

/* An exec may yet fail, for as long as the file is locked. */
static enum follow_end end_shown_by(const struct follower *follower, struct report *report)
{
    struct process *process = report_only_process(report);

    if (!process)
        return FOLLOW_HOST_ENDED;
    if (process->ending == PROCESS_EXECUTED)
        return capture_is_live(follower->fd) ? FOLLOW_GOES_ON : FOLLOW_HOST_EXECUTED;
    return process->ending == PROCESS_RUNNING ? FOLLOW_GOES_ON : FOLLOW_HOST_ENDED;
}

bool follower_open(struct follower *follower, struct input_reader *reader, const char *path,
                   GError **error)
{
    *follower = (struct follower){
        .path = path,
        .reader = reader,
        .fd = input_open(path, O_NONBLOCK, error),
        .marks = array_new(struct mark),
        .steps = array_new(struct mark),
    };
    if (follower->fd < 0)
        return false;
    bool live = capture_is_live(follower->fd);
    follower->first_us = follower->latest_us = follower->alive_us = g_get_monotonic_time();
    follower->latest = read_host(follower, error);
    if (follower->latest)
        follower->end = live ? end_shown_by(follower, follower->latest) : FOLLOW_HOST_ENDED;
    return follower->latest;
}

static sigset_t ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

/* Returns whether a signal that we catch came. */
static bool sleep_for(const struct follower *follower, int64_t us)
{
    struct timespec time = {us / G_USEC_PER_SEC, us % G_USEC_PER_SEC * 1000};
    sigset_t signals = ending_signals();

    if (!follower->blocks_signals)
        sigemptyset(&signals);
    return sigtimedwait(&signals, NULL, &time) > 0;
}

void follower_close(struct follower *follower)
{
    if (follower->blocks_signals) {
        /* timeout(1) sends its signal twice, and the second must not cost the report. */
        while (sleep_for(follower, 0))
            continue;
        pthread_sigmask(SIG_SETMASK, &follower->old_mask, NULL);
    }
    if (follower->fd >= 0)
        close(follower->fd);
    report_free(follower->earlier);
    report_free(follower->latest);
    g_array_unref(follower->marks);
    g_array_unref(follower->steps);
}

/* What can be told without a reading. */
static enum follow_end look_for_end(struct follower *follower)
{
    int64_t now_us = g_get_monotonic_time();
    struct stat own, named;

    if (!capture_is_live(follower->fd))
        return FOLLOW_HOST_ENDED;
    follower->alive_us = now_us;
    if (fstat(follower->fd, &own) != 0 || stat(follower->path, &named) != 0)
        return FOLLOW_FILE_REMOVED;
    return own.st_dev == named.st_dev && own.st_ino == named.st_ino ? FOLLOW_GOES_ON
                                                                    : FOLLOW_FILE_REPLACED;
}

/* Returns the earliest time for the next one. */
static int64_t take_mark(struct follower *follower)
{
    int64_t start_us = g_get_monotonic_time();
    struct report *report = read_host(follower, NULL);

    if (report && reports_are_snapshots(follower->latest, report)) {
        struct mark mark = mark_of(report);
        g_array_append_val(follower->marks, mark);
    }
    report_free(report);
    return start_us + (g_get_monotonic_time() - start_us) * STEP_REST_FACTOR;
}

void follower_wait(struct follower *follower, int64_t interval_us)
{
    int64_t intervals = (follower->latest_us - follower->first_us) / interval_us + 1;
    int64_t due_us = follower->first_us + intervals * interval_us;
    int64_t step_us = MAX(interval_us / STEPS, STEP_MIN_US),
            mark_us = follower->latest_us + step_us;
    bool takes_marks = follower->latest->interval_ns / 1000 > (uint64_t)step_us;

    do {
        int64_t now_us = g_get_monotonic_time(), until_us = MIN(due_us, now_us + POLL_US);
        if (takes_marks && now_us >= mark_us && due_us - now_us > step_us / 2) {
            int64_t rested_us = take_mark(follower);
            mark_us = MAX(mark_us + step_us, rested_us);
        }
        if (sleep_for(follower, MAX(until_us - g_get_monotonic_time(), 0)))
            follower->end = FOLLOW_INTERRUPTED;
        else
            follower->end = look_for_end(follower);
    } while (!follower->end && g_get_monotonic_time() < due_us);
}

/* A wait that ends while the file is read may be missed, though the reading before had it as
 * unfinished. And a host that ends rewrites its file. */
static struct report *read_steadily(struct follower *follower, GError **error)
{
    for (unsigned i = 0; i < RETRIES; i++) {
        struct report *report = read_host(follower, NULL);
        if (report && report_waiting_ns(report) >= report_waiting_ns(follower->latest))
            return report;
        report_free(report);
        g_usleep(RETRY_US);
    }
    return read_host(follower, error);
}

/* A killed host's capture stops at its last event, but we know that it lived on. */
static void extend_to(struct report *report, uint64_t duration_ns)
{
    struct process *process = report_only_process(report);
    uint64_t more_ns = saturated_difference(duration_ns, process->duration_ns);

    process->duration_ns += more_ns;
    process->cpu_age_ns += more_ns;
    array_for_each(struct lock, lock, report->locks) {
        uint64_t waited_ns = saturated_from_real((double)lock->unfinished_count * (double)more_ns);
        saturated_add(&lock->unfinished_ns, waited_ns);
        saturated_add(&report->totals.unfinished_ns, waited_ns);
    }
}

bool follower_read(struct follower *follower, GError **error)
{
    int64_t now_us = g_get_monotonic_time();
    enum follow_end seen = look_for_end(follower);
    struct report *report = read_steadily(follower, error);
    if (!report)
        return false;

    g_clear_pointer(&follower->earlier, report_free);
    if (!reports_are_snapshots(follower->latest, report)) {
        report_free(report);
        follower->end = FOLLOW_FILE_REPLACED;
        return true;
    }
    if (report_only_process(report)->ending == PROCESS_ENDED_ABRUPTLY)
        extend_to(report, mark_of(follower->latest).moment_ns +
                              (uint64_t)MAX(follower->alive_us - follower->latest_us, 0) * 1000);
    enum follow_end shown = end_shown_by(follower, report);
    follower->end = shown ? shown : seen ? seen : follower->end;
    follower->earlier = follower->latest;
    follower->latest = report;
    follower->latest_us = now_us;

    GArray *spare = follower->steps;
    follower->steps = follower->marks;
    follower->marks = g_array_set_size(spare, 0);
    malloc_trim(0); /* Readings leave holes in the heap, which would stay resident. */
    return true;
}

static void use_marks_as_timeline(const struct follower *follower, struct report *window)
{
    const GArray *steps = follower->steps;
    struct mark first = mark_of(follower->earlier), last = mark_of(follower->latest), from = first;

    g_array_set_size(window->timeline, 0);
    window->interval_ns = report_only_process(window)->duration_ns / (steps->len + 1) + 1;
    for (guint i = 0; i <= steps->len; i++) {
        struct mark to = i < steps->len ? g_array_index(steps, struct mark, i) : last;
        if (to.moment_ns < from.moment_ns || to.moment_ns > last.moment_ns)
            continue;
        keep_max(&to.waits.wait_ns, from.waits.wait_ns);
        timeline_spread(window, from.moment_ns - first.moment_ns, to.moment_ns - first.moment_ns,
                        (struct waits){saturated_difference(to.waits.count, from.waits.count),
                                       to.waits.wait_ns - from.waits.wait_ns});
        from = to;
    }
}

struct report *follower_window(const struct follower *follower)
{
    struct report *window = report_between(follower->earlier, follower->latest);
    if (follower->steps->len >= window->timeline->len)
        use_marks_as_timeline(follower, window);
    return window;
}

const char *follower_end_text(const struct follower *follower)
{
    static const char *const texts[] = {
        [FOLLOW_GOES_ON] = "the time was up",
        [FOLLOW_INTERRUPTED] = "heapjam was interrupted",
        [FOLLOW_HOST_ENDED] = "the process ended",
        [FOLLOW_HOST_EXECUTED] = "the process executed another program",
        [FOLLOW_FILE_REMOVED] = "the capture was removed",
        [FOLLOW_FILE_REPLACED] = "the capture was replaced by another file",
    };
    return texts[follower->end];
}

bool window_follow(struct follower *follower, struct input_reader *reader, const char *path,
                   GError **error)
{
    if (!follower_open(follower, reader, path, error))
        return false;
    if (follower->end)
        return set_error(
            error,
            "%s is not the capture of a running process, so nothing more will happen in it. "
            "For the time between two saved snapshots, use 'heapjam report --base'",
            path);
    sigset_t signals = ending_signals();
    follower->blocks_signals = pthread_sigmask(SIG_BLOCK, &signals, &follower->old_mask) == 0;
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
        set_error(error,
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
        set_error(error, "%s", obstacle);
    else if (later.report)
        window = report_between(earlier.report, later.report);
    report_free(earlier.report);
    report_free(later.report);
    return window;
}
