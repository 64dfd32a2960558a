#include "report/attach/attached_capture.h"

#include <errno.h>
#include <unistd.h>

#include "report/display/terminal.h"
#include "report/launch/process_end.h"
#include "report/launch/vacant_path.h"
#include "report/symbols/host_process.h"
#include "report/symbols/live_bytes.h"

enum {
    END_POLLS = 10,
    END_POLL_US = 20000,
};

bool attached_capture_read(int capture, struct compact_capture *compact)
{
    struct file_bytes file;

    *compact = (struct compact_capture){0};
    lseek(capture, 0, SEEK_SET);
    bool is_sound = file_bytes_read(&file, capture) == 0 && !compact_capture_make(compact, &file);
    file_bytes_clear(&file);
    return is_sound;
}

void attached_capture_note_age(int capture, pid_t pid)
{
    struct capture_process process;

    if (!live_bytes_read_process(capture, &process))
        return;
    struct host_process host = host_process_find(&process, pid);
    uint64_t age_ns = host.pid ? process.start_realtime_ns - host.start_realtime_ns : 0;
    if (pwrite(capture, &age_ns, sizeof age_ns,
               offsetof(struct capture_table, process.start_age_ns)) != sizeof age_ns)
        print_notice("the process's age could not be noted: %s", g_strerror(errno));
}

void attached_capture_note_end(int capture, int pidfd, uint64_t elapsed_ns)
{
    struct capture_process process;

    if (!live_bytes_read_process(capture, &process) || process.ending != ENDING_NONE)
        return;
    struct process_end end = {.monotonic_ns = process.start_monotonic_ns + elapsed_ns};
    /* Its memory goes first, and its status is known only once it has been reaped. */
    for (unsigned i = 0; i < END_POLLS && !end.has_status; i++, g_usleep(END_POLL_US))
        process_end_read_status(&end, pidfd);
    process_end_record(&end, &process);
    if (!end.has_status)
        process.ending = process_has_exited(pidfd) || pidfd < 0 ? ENDING_NONE : ENDING_EXEC;
    if (pwrite(capture, &process, sizeof process, offsetof(struct capture_table, process)) !=
        sizeof process)
        print_notice("the process's end could not be noted: %s", g_strerror(errno));
}

bool attached_capture_keep(int capture, const struct target *target, const char *pattern)
{
    struct path_request request = {pattern, target->pid, target->program, .is_capture = true};
    struct compact_capture compact;
    const char *notice = NULL;
    g_autofree char *path = vacant_path(&request, &notice);

    errno = EINVAL;
    bool is_kept = attached_capture_read(capture, &compact) && vacant_path_clear(path) &&
                   compact_capture_save(&compact, path) >= 0;
    if (!is_kept)
        print_notice("cannot write the capture %s: %s", path, g_strerror(errno));
    else if (notice)
        print_notice("%s", notice);
    compact_capture_clear(&compact);
    return is_kept;
}
