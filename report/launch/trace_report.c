#include "report/launch/trace_report.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "report/display/figures.h"
#include "report/launch/scratch_captures.h"
#include "report/model/merge.h"

struct unreadable_captures {
    unsigned count;
    const char *first; /* what happened to the first of them */
};

static void record_end_time(const struct trace *trace, const char *name, const char *path)
{
    const uint64_t *closed_ns = g_hash_table_lookup(trace->close_times, name);
    if (closed_ns)
        scratch_capture_record_end(path, *closed_ns);
    else if (scratch_capture_owner(name).pid == trace->pid)
        scratch_capture_record_end(path, trace->end_ns);
}

static struct report *load_capture(const struct trace *trace, const char *name,
                                   struct input_reader *reader, GError **error)
{
    struct capture_owner owner = scratch_capture_owner(name);
    g_autofree char *shown =
        g_strdup_printf("the capture of %s (pid %d)", owner.program, owner.pid);
    g_autofree char *path = g_build_filename(trace->scratch.captures, name, NULL);
    record_end_time(trace, name, path);

    int fd = scratch_capture_open(path, O_RDONLY);
    if (fd < 0) {
        g_set_error(error, REPORT_ERROR, 0, "%s: %s", shown, g_strerror(errno));
        return NULL;
    }
    struct report *report = NULL;
    char byte;
    if (pread(fd, &byte, 1, 0) == 1)
        report = input_reader_load_fd(reader, fd, shown, error);
    else
        g_set_error(error, REPORT_ERROR, 0,
                    "%s found no room in %s. Each live process needs 22 MB there, within its "
                    "limit on file size",
                    shown, trace->scratch.folder);
    close(fd);
    return report;
}

/* Every report has a process. When there is no capture, the command itself is that process. */
static void describe_command(const struct trace *trace, struct report *report)
{
    struct process process = {
        .pid = (uint32_t)trace->pid,
        .threads = 1,
        .cpus = g_get_num_processors(),
        .host = intern_string(g_get_host_name()),
        .command = g_ptr_array_new(),
        .start_realtime_ns =
            (uint64_t)g_get_real_time() * 1000 - (monotonic_ns() - trace->start_ns),
        .duration_ns = trace->end_ns - trace->start_ns,
    };
    process_set_ending(&process, PROCESS_EXITED);
    for (char **word = trace->options.command; *word; word++)
        g_ptr_array_add(process.command, (void *)intern_or_empty(*word));
    g_array_append_val(report->processes, process);
    report->allocator.coverage = COVERAGE_NONE;
}

static void add_coverage_note(struct report *report, const char *gap)
{
    const char *note = report->allocator.note;
    report->allocator.note = note ? intern_printf("%s %s", note, gap) : intern_string(gap);
    report->allocator.coverage = MIN(report->allocator.coverage, COVERAGE_PARTIAL);
}

struct report *trace_report(struct trace *trace, struct input_reader *reader)
{
    struct report *report = report_new();
    struct unreadable_captures unreadable = {0};

    trace_sleep(trace, -1, 0);
    g_autoptr(GPtrArray) names = scratch_capture_list(trace->scratch.captures);
    for (guint i = 0; i < names->len; i++) {
        g_autoptr(GError) error = NULL;
        struct report *part = load_capture(trace, names->pdata[i], reader, &error);
        if (part) {
            trace->seen++;
            trace->unseen += part->allocator.coverage == COVERAGE_NONE;
            report_merge(report, part);
            report_free(part);
        } else if (!unreadable.count++) {
            unreadable.first = intern_string(error->message);
        }
    }

    if (!trace->seen)
        describe_command(trace, report);
    if (trace->obstacle.text) {
        trace->unseen++;
        add_coverage_note(report, trace->obstacle.text);
    }
    if (unreadable.count) {
        trace->unseen += unreadable.count;
        add_coverage_note(report, intern_printf("%s could not be read: %s.",
                                                words_count_of(unreadable.count, "capture").text,
                                                unreadable.first));
    }
    if (!trace->seen && !trace->unseen)
        add_coverage_note(
            report, "No traced process started a second thread, so none could wait for a lock. "
                    "A child that is static, setuid or started without LD_PRELOAD is not traced.");
    return report;
}
