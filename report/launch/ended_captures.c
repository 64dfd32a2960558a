/* What a trace has of its processes that have ended. */
#include "report/launch/launch.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/formats/formats.h"

#define MERGED_NAME "ended.json"

enum {
    UNMERGED_BYTES_MAX = 4 << 20,
    UNMERGED_SHARE_DIVISOR = 4, /* of a small budget */
};

static char *capture_name(unsigned index)
{
    return g_strdup_printf("ended-%u.capture", index + 1);
}

/* In the outer folder, where `heapjam report` won't be given it and no other user can write. */
static char *draft_path(const struct ended_captures *ended)
{
    return g_build_filename(ended->scratch->folder, MERGED_NAME, NULL);
}

bool ended_captures_add(struct ended_captures *ended, const struct compact_capture *compact)
{
    g_autofree char *name = capture_name(ended->count);
    g_autofree char *path = g_build_filename(ended->scratch->captures, name, NULL);
    int64_t bytes = compact_capture_save(compact, path);
    if (bytes < 0)
        return false;
    ended->count++;
    ended->unseen += capture_sees_no_waits(&compact->capture);
    ended->unmerged_bytes += (uint64_t)bytes;
    scratch_take_room(ended->scratch, (uint64_t)bytes);
    return true;
}

GPtrArray *ended_captures_list(const struct ended_captures *ended)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = ended->merged_count; i < ended->count; i++)
        g_ptr_array_add(names, capture_name(i));
    /* It is last because each merge takes time for every process that is in the sum already. */
    if (ended->merged_count)
        g_ptr_array_add(names, g_strdup(MERGED_NAME));
    return names;
}

/* For the merger, which frees nothing that its exit will. */
static bool write_draft(const struct ended_captures *ended)
{
    struct symbolizer *symbolizer =
        symbolizer_new(&(struct symbolizer_options){.debuginfod = ended->use_debuginfod});
    struct report *sum = report_new();
    GPtrArray *names = ended_captures_list(ended);

    ptr_array_for_each(const char, name, names) {
        int fd = scratch_capture_open(ended->scratch->captures, name);
        struct report *part = fd < 0 ? NULL : report_load_fd(fd, name, symbolizer, NULL);
        if (!part)
            return false;
        report_merge(sum, part);
        report_free(part);
        close(fd);
    }
    report_rank(sum, SORT_COUNT);

    g_autofree char *path = draft_path(ended);
    FILE *out = fopen(path, "wxe");
    if (!out)
        return false;
    json_report_write(out, sum);
    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

static void start_merger(struct ended_captures *ended)
{
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(getppid() == parent && write_draft(ended) ? 0 : 1);
    }
    ended->merger = MAX(pid, 0);
    ended->merging_count = ended->count;
    ended->merging_bytes = ended->unmerged_bytes;
}

/* Puts the draft in the place of the files that it was made from. */
static void accept_draft(struct ended_captures *ended, const char *draft)
{
    g_autofree char *path = g_build_filename(ended->scratch->captures, MERGED_NAME, NULL);
    struct stat file;
    if (stat(draft, &file) != 0 || rename(draft, path) != 0)
        return;
    for (; ended->merged_count < ended->merging_count; ended->merged_count++) {
        g_autofree char *name = capture_name(ended->merged_count);
        scratch_capture_remove(ended->scratch->captures, name);
    }
    scratch_return_room(ended->scratch, ended->merged_bytes + ended->merging_bytes);
    scratch_take_room(ended->scratch, (uint64_t)file.st_size);
    ended->merged_bytes = (uint64_t)file.st_size;
    ended->unmerged_bytes -= ended->merging_bytes;
    ended->merging_bytes = 0;
}

static void reap_merger(struct ended_captures *ended, int options)
{
    int status = -1;
    if (!ended->merger || waitpid(ended->merger, &status, options) == 0)
        return;
    ended->merger = 0;
    g_autofree char *draft = draft_path(ended);
    if (status == 0)
        accept_draft(ended, draft);
    unlink(draft);
}

/* A merge rewrites the whole report, so a large one waits for as many new bytes as it has. After a
 * failure, the next try waits for twice as many. */
static bool is_merge_due(const struct ended_captures *ended)
{
    uint64_t bytes = MIN(MAX(UNMERGED_BYTES_MAX, ended->merged_bytes),
                         ended->scratch->budget_bytes / UNMERGED_SHARE_DIVISOR);
    return ended->unmerged_bytes > MAX(bytes, 2 * ended->merging_bytes);
}

void ended_captures_merge(struct ended_captures *ended)
{
    reap_merger(ended, WNOHANG);
    if (!ended->merger && is_merge_due(ended))
        start_merger(ended);
}

void ended_captures_stop_merging(struct ended_captures *ended)
{
    if (ended->merger)
        kill(ended->merger, SIGKILL);
    reap_merger(ended, 0);
}
