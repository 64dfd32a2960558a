/* Loads a capture or a JSON report. */
#include "report/load/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"
#include "report/formats/json_input.h"

static void raise_to(_Atomic uint64_t *figure, uint64_t in_all, uint64_t at_start)
{
    *figure = MAX(*figure, saturated_difference(in_all, at_start));
}

/* A host notes its CPU time, page faults and peak size only when it records something, so those in
 * a live capture may be days old. `process` is a copy from the capture at `fd`, made at
 * `now_ns`. */
static void refresh_usage(struct capture_process *process, int fd, uint64_t now_ns)
{
    pid_t pid = process->ending == ENDING_NONE ? host_process_find(process, 0).pid : 0;
    struct process_usage usage;

    /* The mapping is checked last: if the process still has it, no figure is from a successor. */
    if (!process_usage_read(&usage, pid, pid) || !process_maps_file(pid, fd))
        return;
    raise_to(&process->cpu_ns, usage.cpu_ns, process->start_cpu_ns);
    raise_to(&process->system_ns, usage.system_ns, process->start_system_ns);
    raise_to(&process->minor_faults, usage.minor_faults, process->start_minor_faults);
    raise_to(&process->peak_resident_bytes, usage.peak_resident_bytes, 0);
    raise_to(&process->sampled_ns, host_process_age_ns(process, now_ns), 0);
}

bool capture_is_live(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    if (flock(fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return false;
}

struct input {
    int fd;
    const char *name;
    struct symbolizer *symbolizer;
    bool with_findings;
    struct file_bytes file;
    uint64_t live_at_ns; /* see report_of_capture() */
};

static struct report *fail(const struct input *input, const char *problem, GError **error)
{
    set_error(error, "%s %s", input->name, problem);
    return NULL;
}

static struct report *parse_capture(const struct input *input, GError **error)
{
    struct compact_capture compact;
    struct report *report = NULL;
    const char *problem = compact_capture_make(&compact, &input->file);

    if (problem) {
        fail(input, problem, error);
    } else {
        if (input->live_at_ns)
            refresh_usage(compact.process, input->fd, input->live_at_ns);
        report = report_of_capture(&compact.capture, input->live_at_ns, input->symbolizer);
        if (input->with_findings)
            report_add_findings(report);
    }
    compact_capture_clear(&compact);
    return report;
}

static struct report *parse_json(const struct input *input, GError **error)
{
    struct report *report =
        json_report_read(input->file.bytes, input->file.size, input->name, error);
    if (report && report_add_late_names(report, input->symbolizer))
        report_rank(report, report->sort);
    return report;
}

static struct report *parse(const struct input *input, GError **error)
{
    const struct file_bytes *file = &input->file;

    if (!file->size)
        return fail(input, "is empty: expected a heapjam capture or JSON report", error);
    if (json_report_may_start(file->bytes, file->size))
        return parse_json(input, error);
    if (!capture_has_magic(file->bytes, file->size))
        return fail(input,
                    "is not a heapjam capture or JSON report: make one with "
                    "HEAPJAM_CAPTURE=FILE or HEAPJAM_FORMAT=json",
                    error);
    return parse_capture(input, error);
}

static struct report *load(struct input *input, GError **error)
{
    struct report *report = NULL;
    bool live = capture_is_live(input->fd);
    int failure = file_bytes_read(&input->file, input->fd);

    input->live_at_ns = live ? monotonic_ns() : 0;
    if (failure == -EFBIG)
        set_error(error, "%s is too large: the limit for a capture or JSON report is %d GiB",
                  input->name, INPUT_GIB_MAX);
    else if (failure == -ENODATA)
        fail(input, "is a truncated gzip file: copy or write it again", error);
    else if (failure == -EBADMSG)
        fail(input, "is a damaged gzip file: copy or write it again", error);
    else if (failure)
        set_error(error, "%s cannot be read: %s", input->name, strerror(-failure));
    else
        report = parse(input, error);
    file_bytes_clear(&input->file);
    return report;
}

struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error)
{
    return load(
        &(struct input){.fd = fd, .name = name, .symbolizer = symbolizer, .with_findings = true},
        error);
}

/* Reads a subcommand's input files. */

enum {
    TICK_US = 500 * 1000, /* a load that takes less shows nothing */
    FIXED_COLUMNS = 40,   /* of the line of progress, apart from the module's name */
};

/* A call to libdw can take seconds, so a separate thread updates the line of progress. */
struct input_reader {
    struct symbolizer *symbolizer;
    unsigned columns; /* 0 for no progress */
    GMutex mutex;     /* guards the rest */
    GCond finished;
    bool loading;
    const char *module;
};

static void note_module(const char *module_path, void *context)
{
    struct input_reader *reader = context;
    if (!reader->columns)
        return;
    const char *shown =
        words_shortened(path_basename(module_path), reader->columns - FIXED_COLUMNS);
    g_mutex_lock(&reader->mutex);
    reader->module = shown;
    g_mutex_unlock(&reader->mutex);
}

static void *show_progress(void *context)
{
    struct input_reader *reader = context;
    int64_t start_us = g_get_monotonic_time();
    int width = (int)reader->columns - 1;
    bool shown = false;

    g_mutex_lock(&reader->mutex);
    while (reader->loading) {
        if (g_cond_wait_until(&reader->finished, &reader->mutex,
                              g_get_monotonic_time() + TICK_US) ||
            !reader->module)
            continue;
        fprintf(stderr, "\r%*s\rheapjam: reading symbols of %s (%d s)", width, "", reader->module,
                (int)((g_get_monotonic_time() - start_us) / G_USEC_PER_SEC));
        shown = true;
    }
    g_mutex_unlock(&reader->mutex);
    if (shown)
        fprintf(stderr, "\r%*s\r", width, "");
    return NULL;
}

struct input_reader *input_reader_new(const struct symbolizer_options *places)
{
    struct input_reader *reader = g_new0(struct input_reader, 1);
    struct symbolizer_options options = {
        .sysroot = places ? places->sysroot : NULL,
        .debug_dirs = places ? places->debug_dirs : NULL,
        .debuginfod = true,
        .progress = note_module,
        .context = reader,
    };
    reader->symbolizer = symbolizer_new(&options);
    if (stream_columns(stderr) > FIXED_COLUMNS)
        reader->columns = stream_columns(stderr);
    g_mutex_init(&reader->mutex);
    g_cond_init(&reader->finished);
    return reader;
}

void input_reader_free(struct input_reader *reader)
{
    symbolizer_free(reader->symbolizer);
    g_mutex_clear(&reader->mutex);
    g_cond_clear(&reader->finished);
    g_free(reader);
}

void input_reader_hide_progress(struct input_reader *reader)
{
    reader->columns = 0;
}

struct report *input_reader_load_fd(struct input_reader *reader, int fd, const char *name,
                                    bool with_findings, GError **error)
{
    reader->loading = true;
    reader->module = NULL;
    GThread *thread =
        reader->columns ? g_thread_try_new("progress", show_progress, reader, NULL) : NULL;
    struct report *report =
        load(&(struct input){fd, name, reader->symbolizer, .with_findings = with_findings}, error);

    g_mutex_lock(&reader->mutex);
    reader->loading = false;
    g_cond_signal(&reader->finished);
    g_mutex_unlock(&reader->mutex);
    if (thread)
        g_thread_join(thread);
    return report;
}

int input_open(const char *path, int flags, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
    if (fd < 0)
        set_error(error, "%s cannot be opened: %s", path, strerror(errno));
    return fd;
}

struct report *input_reader_load(struct input_reader *reader, const char *path, GError **error)
{
    if (strcmp(path, "-") == 0)
        return input_reader_load_fd(reader, STDIN_FILENO, "standard input", true, error);

    int fd = input_open(path, 0, error);
    if (fd < 0)
        return NULL;
    struct report *report = input_reader_load_fd(reader, fd, path, true, error);
    close(fd);
    return report;
}
