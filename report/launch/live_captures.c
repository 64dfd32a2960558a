/* Watches the captures that a trace's processes record in. */
#include "report/launch/launch.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WORK_MS = 2, /* before signals get their turn again */
    /* A scan looks at every capture, so each that is live adds a millisecond to the pause. */
    SCAN_MS_MIN = 10,
    SCAN_MS_MAX = 1000,
    EXIT_MS = 1000,   /* from when a process closes its capture until it has exited */
    REAP_MS = 10000,  /* from then until its parent reaps it; after that we do without its status */
    EMPTY_MS = 10000, /* from when a capture is created until it has its size */
};

struct live_capture {
    char *name;
    pid_t pid;
    int pidfd; /* or -1 */
    uint64_t found_ns;
    uint64_t closed_ns; /* when the file was first found unlocked, or 0 */
    uint64_t watch_ns;  /* when perf_map_file_watch() is next due */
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

void live_captures_init(struct live_captures *live, struct scratch *scratch,
                        struct kept_captures *kept, struct ended_captures *ended)
{
    *live = (struct live_captures){
        .scratch = scratch,
        .kept = kept,
        .ended = ended,
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free),
    };
}

void live_captures_clear(struct live_captures *live)
{
    g_queue_clear(&live->to_check);
    g_clear_pointer(&live->by_name, g_hash_table_unref);
}

static void queue_check(struct live_captures *live, struct live_capture *capture)
{
    if (!capture->is_queued && !capture->stays)
        g_queue_push_tail(&live->to_check, capture);
    capture->is_queued = true;
}

static bool is_within(uint64_t since_ns, uint64_t ms)
{
    return monotonic_ns() - since_ns < ms * MILLISECOND;
}

static struct live_capture *find_or_add(struct live_captures *live, const char *name)
{
    struct live_capture *capture = g_hash_table_lookup(live->by_name, name);
    if (capture)
        return capture;

    pid_t pid = scratch_capture_owner(name).pid;
    capture = g_new(struct live_capture, 1);
    *capture = (struct live_capture){
        .name = g_strdup(name), .pid = pid, .pidfd = process_open(pid), .found_ns = monotonic_ns()};
    g_hash_table_insert(live->by_name, capture->name, capture);
    kept_captures_link(live->kept, name);
    live->count++;
    return capture;
}

static void scan(struct live_captures *live)
{
    g_autoptr(GPtrArray) names = scratch_capture_list(live->scratch->captures);

    ptr_array_for_each(const char, name, names)
        queue_check(live, find_or_add(live, name));
    live->scanned_ns = monotonic_ns();
}

static void forget_process(struct live_capture *capture)
{
    capture->end = (struct process_end){0};
    if (capture->pidfd >= 0)
        close(capture->pidfd);
    capture->pidfd = -1;
}

static void leave_in_folder(const struct live_captures *live, struct live_capture *capture)
{
    forget_process(capture);
    kept_captures_unlink(live->kept, capture->name);
    capture->stays = true;
}

static void remove_capture(struct live_captures *live, struct live_capture *capture)
{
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
static bool is_status_to_come(struct live_capture *capture)
{
    bool exists = process_exists(capture->pid);

    if (exists && !capture->end.has_status)
        keep_max(&capture->end.cpu_ns, process_cpu_ns(capture->pid));
    process_end_read_status(&capture->end, capture->pidfd);
    if (!exists || capture->end.has_status)
        return false;
    return is_within(capture->closed_ns, process_has_exited(capture->pidfd) ? REAP_MS : EXIT_MS);
}

static void check_unlocked(struct live_captures *live, struct live_capture *capture, int fd,
                           bool may_wait)
{
    if (!capture->closed_ns)
        capture->closed_ns = monotonic_ns();
    if (!scratch_capture_has_ending(fd) && is_status_to_come(capture) && may_wait)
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

static void check_locked(struct live_capture *capture, int fd, bool has_exited)
{
    uint64_t now = monotonic_ns();

    /* It reads /proc, so it is repeated less and less often. */
    if (now >= capture->watch_ns) {
        perf_map_file_watch(fd);
        capture->watch_ns = now + MIN(now - capture->found_ns, SECOND);
    }
    /* The pid in its name is from another pid namespace, and belonged to another process here. */
    if (has_exited)
        forget_process(capture);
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
        check_locked(capture, fd, has_exited);
    else
        check_unlocked(live, capture, fd, may_wait);
    close(fd);
}

int live_captures_timeout_ms(const struct live_captures *live)
{
    uint64_t pause_ms = MIN(SCAN_MS_MIN + g_hash_table_size(live->by_name), SCAN_MS_MAX);
    uint64_t paused_ms = (monotonic_ns() - live->scanned_ns) / MILLISECOND;

    return live->to_check.length ? 0 : (int)saturated_difference(pause_ms, paused_ms);
}

void live_captures_work(struct live_captures *live)
{
    if (!live->to_check.length && !live_captures_timeout_ms(live))
        scan(live);
    for (uint64_t start_ns = monotonic_ns(); live->to_check.length && is_within(start_ns, WORK_MS);)
        check_next(live, true);
}

void live_captures_note_status(struct live_captures *live, pid_t pid, int wait_status,
                               bool is_command)
{
    GHashTableIter all;

    scan(live);
    g_hash_table_iter_init(&all, live->by_name);
    for (void *item; g_hash_table_iter_next(&all, NULL, &item);) {
        struct live_capture *capture = item;
        if (capture->pid != pid)
            continue;
        capture->is_command = is_command;
        capture->end.has_status = true;
        capture->end.wait_status = wait_status;
        keep_max(&capture->end.cpu_ns, process_cpu_ns(pid));
    }
}

void live_captures_finish(struct live_captures *live)
{
    scan(live);
    while (live->to_check.length)
        check_next(live, false);
}
