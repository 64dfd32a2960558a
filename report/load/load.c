#include "report/load/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/analysis/findings.h"
#include "report/analysis/rank.h"
#include "report/formats/json_input.h"
#include "report/formats/json_read.h"
#include "report/load/compact_capture.h"
#include "report/load/from_capture.h"
#include "report/load/live_usage.h"
#include "report/symbols/late_names.h"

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
    g_set_error(error, REPORT_ERROR, 0, "%s %s", input->name, problem);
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
            live_usage_refresh(compact.process, input->fd, input->live_at_ns);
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

    input->live_at_ns = live ? (uint64_t)g_get_monotonic_time() * 1000 : 0;
    if (failure == -EFBIG)
        g_set_error(error, REPORT_ERROR, 0,
                    "%s is too large: the limit for a capture or JSON report is %d GiB",
                    input->name, INPUT_GIB_MAX);
    else if (failure == -ENODATA)
        fail(input, "is a truncated gzip file: copy or write it again", error);
    else if (failure == -EBADMSG)
        fail(input, "is a damaged gzip file: copy or write it again", error);
    else if (failure)
        g_set_error(error, REPORT_ERROR, 0, "%s cannot be read: %s", input->name,
                    strerror(-failure));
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

struct report *report_reload_fd(int fd, const char *name, struct symbolizer *symbolizer,
                                GError **error)
{
    lseek(fd, 0, SEEK_SET);
    return load(&(struct input){.fd = fd, .name = name, .symbolizer = symbolizer}, error);
}

struct report *report_load(const char *path, struct symbolizer *symbolizer, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        g_set_error(error, REPORT_ERROR, 0, "%s cannot be opened: %s", path, strerror(errno));
        return NULL;
    }
    struct report *report = report_load_fd(fd, path, symbolizer, error);
    close(fd);
    return report;
}
