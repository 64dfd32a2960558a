#include "report/launch/trace_report.h"

#include <errno.h>
#include <unistd.h>

#include "collector/layout.h"
#include "report/display/figures.h"
#include "report/launch/scratch_captures.h"
#include "report/model/merge.h"

static const char *no_room_text(const struct trace *trace, const char *shown)
{
    return intern_printf("%s found no room in %s. A run's captures may take %s there, and each "
                         "needs a limit on file size of at least %s",
                         shown, trace->scratch.folder,
                         words_bytes(trace->scratch.budget_bytes).text,
                         words_bytes(sizeof(struct capture_table)).text);
}

/* Returns NULL, and sets `problem` unless it is set, if the file can't be read. */
static struct report *load_file(const struct trace *trace, const char *name,
                                struct input_reader *reader, const char **problem)
{
    struct capture_owner owner = scratch_capture_owner(name);
    g_autofree char *shown =
        owner.pid ? g_strdup_printf("the capture of %s (pid %d)", owner.program, owner.pid)
                  : g_strdup(name);
    int fd = scratch_capture_open(trace->scratch.captures, name);
    if (fd < 0) {
        *problem = *problem ? *problem : intern_printf("%s: %s", shown, g_strerror(errno));
        return NULL;
    }

    g_autoptr(GError) error = NULL;
    char byte;
    struct report *report =
        pread(fd, &byte, 1, 0) == 1 ? input_reader_load_fd(reader, fd, shown, &error) : NULL;
    close(fd);
    if (!report && !*problem)
        *problem = error ? intern_string(error->message) : no_room_text(trace, shown);
    return report;
}

static void add_missing(struct report *report, const char *program, const char *interpreter)
{
    struct missing_process missing = {intern_string(program), interpreter};
    g_array_append_val(report->missing, missing);
}

/* Returns how many of the files were of an allocator whose waits can't be seen. */
static unsigned merge_files(struct report *report, const struct trace *trace, GPtrArray *names,
                            struct input_reader *reader, const char **problem)
{
    unsigned unseen = 0;
    for (guint i = 0; i < names->len; i++) {
        struct report *part = load_file(trace, names->pdata[i], reader, problem);
        if (!part) {
            struct capture_owner owner = scratch_capture_owner(names->pdata[i]);
            add_missing(report, owner.program, NULL);
            continue;
        }
        unseen += part->allocator.coverage == COVERAGE_NONE;
        report_merge(report, part);
        report_free(part);
    }
    return unseen;
}

static int by_start(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return (a->start_realtime_ns > b->start_realtime_ns) -
           (a->start_realtime_ns < b->start_realtime_ns);
}

/* Every report has a process. When there is no capture, the command itself is that process. */
static void describe_command(const struct trace *trace, struct report *report)
{
    struct process process = {
        .pid = (uint32_t)trace->pid,
        .threads = 1,
        .cpus = g_get_num_processors(),
        .host = intern_string(g_get_host_name()),
        .command = trace_command_words(trace->options.command, trace->options.keeps_arguments),
        .start_realtime_ns =
            (uint64_t)g_get_real_time() * 1000 - (monotonic_ns() - trace->start_ns),
        .duration_ns = trace->end_ns - trace->start_ns,
        .totals.known = true,
    };
    process_set_ending(&process, PROCESS_EXITED);
    g_array_append_val(report->processes, process);
    report->allocator.coverage = COVERAGE_NONE;
    g_array_append_val(report->allocators, report->allocator);
    g_array_index(report->allocators, struct allocator, 0).label = report->allocator.name;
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
    const char *problem = NULL;

    g_autoptr(GPtrArray) live = scratch_capture_list(trace->scratch.captures);
    g_autoptr(GPtrArray) ended = ended_captures_list(&trace->ended);
    unsigned found = MAX(trace->live.count, live->len + trace->ended.count);
    trace->unseen = merge_files(report, trace, live, reader, &problem) + trace->ended.unseen;
    merge_files(report, trace, ended, reader, &problem);
    g_array_sort(report->processes, by_start);
    trace->seen = report->processes->len;
    unsigned lost = found - MIN(found, trace->seen);

    while (report->missing->len < lost)
        add_missing(report, NULL, NULL);
    if (!trace->seen)
        describe_command(trace, report);
    if (trace->obstacle.text) {
        trace->unseen++;
        add_missing(report, trace->options.command[0], trace->obstacle.interpreter);
        add_coverage_note(report, trace->obstacle.text);
    }
    if (lost) {
        trace->unseen += lost;
        add_coverage_note(
            report, intern_printf("%s could not be read: %s.", words_count_of(lost, "capture").text,
                                  problem ? problem : "another program removed files"));
    }
    g_autoptr(GPtrArray) out_of_reach = escapes_lost(&trace->escapes);
    for (guint i = 0; i < out_of_reach->len; i++)
        add_missing(report, out_of_reach->pdata[i], NULL);
    trace->unseen += out_of_reach->len;
    if (out_of_reach->len)
        add_coverage_note(report, intern_printf("%s could leave no capture in %s.",
                                                words_count_of(out_of_reach->len, "program").text,
                                                trace->scratch.folder));
    if (!trace->seen && !trace->unseen)
        add_coverage_note(
            report, "No traced process started a second thread, so none could wait for a lock. "
                    "A child that is static, setuid or started without LD_PRELOAD is not traced.");
    return report;
}
