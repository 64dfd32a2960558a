/* Watches the captures that a trace's processes record in. */
#include "report/launch/launch.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    EVENT_BUFFER_BYTES = 4096,
    EVENTS_AT_ONCE = 64,
    WORK_MS = 2, /* before signals get their turn again */
    SCAN_MS = 1000,
    QUICK_SCAN_MS = 50, /* without inotify, or when something is due that no event may announce */
    EXIT_MS = 1000,     /* from when a process closes its capture until it has exited */
    REAP_MS = 10000,  /* from then until its parent reaps it; after that we do without its status */
    EMPTY_MS = 10000, /* from when a capture is created until it has its size */
};

struct live_capture {
    char *name;
    pid_t pid;
    int pidfd; /* or -1 */
    uint64_t found_ns;
    uint64_t closed_ns; /* 0 until inotify reports that, or the file is found unlocked */
    struct process_end end;
    bool is_command, is_queued;
    bool stays; /* in the folder, for the report to say what is wrong with it */
};

static void capture_free(void *item)
{
    struct live_capture *capture = item;
    g_free(capture->name);
    if (capture->pidfd >= 0)
        close(capture->pidfd);
    g_free(capture);
}

static bool add_event_source(const struct live_captures *live, int fd, struct live_capture *capture)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = capture};
    return epoll_ctl(live->event_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void live_captures_init(struct live_captures *live, struct scratch *scratch,
                        struct kept_captures *kept, struct ended_captures *ended)
{
    *live = (struct live_captures){
        .scratch = scratch,
        .kept = kept,
        .ended = ended,
        .event_fd = epoll_create1(EPOLL_CLOEXEC),
        .inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free),
    };
    if (live->inotify_fd >= 0 &&
        (inotify_add_watch(live->inotify_fd, scratch->captures, IN_CREATE | IN_CLOSE_WRITE) < 0 ||
         !add_event_source(live, live->inotify_fd, NULL))) {
        close(live->inotify_fd);
        live->inotify_fd = -1;
    }
}

void live_captures_clear(struct live_captures *live)
{
    g_queue_clear(&live->to_check);
    g_clear_pointer(&live->by_name, g_hash_table_unref);
    if (live->inotify_fd >= 0)
        close(live->inotify_fd);
    if (live->event_fd >= 0)
        close(live->event_fd);
}

static void queue_check(struct live_captures *live, struct live_capture *capture)
{
    if (!capture->is_queued && !capture->stays)
        g_queue_push_tail(&live->to_check, capture);
    capture->is_queued = true;
}

static void scan_within(struct live_captures *live, uint64_t ms)
{
    live->next_scan_ns = MIN(live->next_scan_ns, monotonic_ns() + ms * MILLISECOND);
}

static bool is_within(uint64_t since_ns, uint64_t ms)
{
    return monotonic_ns() - since_ns < ms * MILLISECOND;
}

/* Returns NULL if the file is gone. An event may come after a scan has found and taken it. */
static struct live_capture *find_or_add(struct live_captures *live, const char *name)
{
    struct live_capture *capture = g_hash_table_lookup(live->by_name, name);
    pid_t pid = scratch_capture_owner(name).pid;
    if (capture || !pid)
        return capture;
    g_autofree char *path = g_build_filename(live->scratch->captures, name, NULL);
    if (access(path, F_OK) != 0)
        return NULL;

    capture = g_new(struct live_capture, 1);
    *capture = (struct live_capture){
        .name = g_strdup(name), .pid = pid, .pidfd = process_open(pid), .found_ns = monotonic_ns()};
    g_hash_table_insert(live->by_name, capture->name, capture);
    add_event_source(live, capture->pidfd, capture);
    kept_captures_link(live->kept, name);
    live->count++;
    scan_within(live, QUICK_SCAN_MS); /* for perf_map_file_watch(), once it is filled in */
    return capture;
}

static void scan(struct live_captures *live)
{
    live->next_scan_ns =
        monotonic_ns() + (live->inotify_fd >= 0 ? SCAN_MS : QUICK_SCAN_MS) * MILLISECOND;
    g_autoptr(GPtrArray) names = scratch_capture_list(live->scratch->captures);
    for (guint i = 0; i < names->len; i++) {
        struct live_capture *capture = find_or_add(live, names->pdata[i]);
        if (capture)
            queue_check(live, capture);
    }
}

static void read_folder_events(struct live_captures *live)
{
    alignas(struct inotify_event) char buffer[EVENT_BUFFER_BYTES];

    for (ssize_t size; (size = read(live->inotify_fd, buffer, sizeof buffer)) > 0;) {
        for (const char *at = buffer; at < buffer + size;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof *event + event->len;
            if (event->mask & IN_Q_OVERFLOW)
                scan(live);
            struct live_capture *capture = event->len ? find_or_add(live, event->name) : NULL;
            /* The mapping keeps the file open, so it is closed when the process ends. */
            if (capture && event->mask & IN_CLOSE_WRITE) {
                capture->closed_ns = monotonic_ns();
                queue_check(live, capture);
            }
        }
    }
}

static void read_events(struct live_captures *live)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(live->event_fd, events, EVENTS_AT_ONCE, 0);

    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            queue_check(live, events[i].data.ptr);
        else
            read_folder_events(live);
    }
}

static void forget_process(const struct live_captures *live, struct live_capture *capture)
{
    capture->end = (struct process_end){0};
    if (capture->pidfd < 0)
        return;
    /* Closing is not enough while the merger has a copy of the descriptor. */
    epoll_ctl(live->event_fd, EPOLL_CTL_DEL, capture->pidfd, NULL);
    close(capture->pidfd);
    capture->pidfd = -1;
}

static void leave_in_folder(const struct live_captures *live, struct live_capture *capture)
{
    forget_process(live, capture);
    kept_captures_unlink(live->kept, capture->name);
    capture->stays = true;
}

static void remove_capture(struct live_captures *live, struct live_capture *capture)
{
    forget_process(live, capture);
    kept_captures_unlink(live->kept, capture->name);
    scratch_capture_remove(live->scratch->captures, capture->name);
    g_hash_table_remove(live->by_name, capture->name);
}

static void take(struct live_captures *live, struct live_capture *capture,
                 struct compact_capture *compact)
{
    uint64_t reserved_bytes = compact->process->reserved_bytes;

    compact->process->reserved_bytes = 0;
    capture->end.monotonic_ns = capture->closed_ns;
    process_end_record(&capture->end, compact->process);
    kept_captures_save(live->kept, capture->name, compact);
    if (!ended_captures_add(live->ended, compact)) {
        leave_in_folder(live, capture);
        return;
    }
    remove_capture(live, capture);
    scratch_return_room(live->scratch, reserved_bytes);
}

/* Reads the status of a process that has closed its capture. Returns whether to wait for it. */
static bool is_status_to_come(struct live_captures *live, struct live_capture *capture)
{
    bool exists = process_exists(capture->pid);

    if (exists && !capture->end.has_status)
        keep_max(&capture->end.cpu_ns, process_cpu_ns(capture->pid));
    process_end_read_status(&capture->end, capture->pidfd);
    if (!exists || capture->end.has_status)
        return false;
    if (is_within(capture->closed_ns, EXIT_MS)) {
        scan_within(live, QUICK_SCAN_MS);
        return true;
    }
    return process_has_exited(capture->pidfd) && is_within(capture->closed_ns, REAP_MS);
}

static void check_unlocked(struct live_captures *live, struct live_capture *capture, int fd,
                           bool may_wait)
{
    if (!capture->closed_ns)
        capture->closed_ns = monotonic_ns();
    if (!scratch_capture_has_ending(fd) && is_status_to_come(live, capture) && may_wait)
        return;

    struct file_bytes file;
    struct compact_capture compact = {0};
    if (file_bytes_read(&file, fd) != 0 || compact_capture_make(&compact, &file))
        leave_in_folder(live, capture);
    else
        take(live, capture, &compact);
    compact_capture_clear(&compact);
    file_bytes_clear(&file);
}

static void check_locked(struct live_captures *live, struct live_capture *capture, int fd,
                         bool has_exited)
{
    perf_map_file_watch(fd);
    /* The pid in its name is from another pid namespace, and belonged to another process here. */
    if (has_exited)
        forget_process(live, capture);
    /* The kernel reports the closing just before it drops the lock. But it may also have been that
     * of another process, which found the name taken. */
    if (capture->closed_ns && is_within(capture->closed_ns, EXIT_MS))
        scan_within(live, QUICK_SCAN_MS);
    else
        capture->closed_ns = 0;
}

/* Its process has only just created it, or found no room. One such file stays as the evidence, and
 * the others still count as found. */
static void check_empty(struct live_captures *live, struct live_capture *capture)
{
    if (is_within(capture->found_ns, EMPTY_MS))
        return;
    if (live->has_left_empty_file)
        remove_capture(live, capture);
    else
        leave_in_folder(live, capture);
    live->has_left_empty_file = true;
}

static void check_next(struct live_captures *live, bool may_wait)
{
    struct live_capture *capture = g_queue_pop_head(&live->to_check);
    bool has_exited = capture->end.has_status || process_has_exited(capture->pidfd);
    struct stat file;

    capture->is_queued = false;
    int fd = scratch_capture_open(live->scratch->captures, capture->name);
    if (fd < 0) {
        if (errno == ENOENT)
            remove_capture(live, capture);
        return;
    }
    if (fstat(fd, &file) != 0 || !file.st_size)
        check_empty(live, capture);
    /* A child of vfork() shares its parent's memory, and so the lock, and may outlive it. */
    else if (!capture->is_command && capture_is_live(fd))
        check_locked(live, capture, fd, has_exited);
    else
        check_unlocked(live, capture, fd, may_wait);
    close(fd);
}

int live_captures_timeout_ms(const struct live_captures *live)
{
    uint64_t now = monotonic_ns();
    if (live->to_check.length || live->next_scan_ns <= now)
        return 0;
    return (int)((live->next_scan_ns - now) / MILLISECOND) + 1;
}

void live_captures_work(struct live_captures *live)
{
    read_events(live);
    if (monotonic_ns() >= live->next_scan_ns)
        scan(live);
    for (uint64_t start_ns = monotonic_ns(); live->to_check.length && is_within(start_ns, WORK_MS);)
        check_next(live, true);
}

void live_captures_note_status(struct live_captures *live, pid_t pid, int wait_status,
                               bool is_command)
{
    if (live->inotify_fd >= 0)
        read_folder_events(live);
    else
        scan(live);

    GHashTableIter all;
    g_hash_table_iter_init(&all, live->by_name);
    for (void *item; g_hash_table_iter_next(&all, NULL, &item);) {
        struct live_capture *capture = item;
        if (capture->pid != pid)
            continue;
        capture->is_command = is_command;
        capture->end.has_status = true;
        capture->end.wait_status = wait_status;
        keep_max(&capture->end.cpu_ns, process_cpu_ns(pid));
        queue_check(live, capture);
    }
}

void live_captures_finish(struct live_captures *live)
{
    read_folder_events(live);
    scan(live);
    while (live->to_check.length)
        check_next(live, false);
}
