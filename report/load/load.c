#include "report/load/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/formats/json_input.h"
#include "report/formats/json_read.h"
#include "report/load/compact_capture.h"
#include "report/load/from_capture.h"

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

static struct report *fail(GError **error, const char *name, const char *problem)
{
    g_set_error(error, REPORT_ERROR, 0, "%s %s", name, problem);
    return NULL;
}

static struct report *parse_capture(const struct file_bytes *file, bool live, const char *name,
                                    struct symbolizer *symbolizer, GError **error)
{
    struct compact_capture compact;
    const char *problem = compact_capture_make(&compact, file);
    struct report *report = problem ? fail(error, name, problem)
                                    : report_of_capture(&compact.capture, live, symbolizer);
    compact_capture_clear(&compact);
    return report;
}

static struct report *parse(const struct file_bytes *file, bool live, const char *name,
                            struct symbolizer *symbolizer, GError **error)
{
    if (!file->size)
        return fail(error, name, "is empty: expected a heapjam capture or JSON report");
    if (json_report_may_start(file->bytes, file->size))
        return json_report_read(file->bytes, file->size, name, error);
    if (!capture_has_magic(file->bytes, file->size))
        return fail(error, name,
                    "is not a heapjam capture or JSON report: make one with "
                    "HEAPJAM_CAPTURE=FILE or HEAPJAM_FORMAT=json");

    return parse_capture(file, live, name, symbolizer, error);
}

struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error)
{
    struct file_bytes file;
    struct report *report = NULL;
    bool live = capture_is_live(fd);
    int failure = file_bytes_read(&file, fd);

    if (failure == -EFBIG)
        g_set_error(error, REPORT_ERROR, 0,
                    "%s is too large: the limit for a capture or JSON report is %d GiB", name,
                    INPUT_GIB_MAX);
    else if (failure)
        g_set_error(error, REPORT_ERROR, 0, "%s cannot be read: %s", name, strerror(-failure));
    else
        report = parse(&file, live, name, symbolizer, error);
    file_bytes_clear(&file);
    return report;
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
