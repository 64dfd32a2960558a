#include "report/load/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/formats/json_input.h"
#include "report/formats/json_read.h"
#include "report/load/from_capture.h"

enum {
    INPUT_GIB_MAX = 1,
    INPUT_BYTES_MAX = INPUT_GIB_MAX << 30,
    FIRST_READ_BYTES = 64 << 10,
};

struct buffer {
    char *bytes;
    size_t size, capacity;
};

static bool buffer_reserve(struct buffer *buffer, size_t capacity)
{
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

static bool is_capture(const struct buffer *buffer)
{
    return capture_has_magic(buffer->bytes, buffer->size);
}

/* Returns 0 or -errno. Stops early if the input is neither a capture nor JSON, such as
 * /dev/zero. */
static int buffer_read(struct buffer *buffer, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;
    if (status.st_size > INPUT_BYTES_MAX)
        return -EFBIG;
    if (!buffer_reserve(buffer, (size_t)status.st_size + FIRST_READ_BYTES))
        return -ENOMEM;

    for (;;) {
        ssize_t got = read(fd, buffer->bytes + buffer->size, buffer->capacity - buffer->size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got ? -errno : 0;
        buffer->size += (size_t)got;
        if (buffer->size > INPUT_BYTES_MAX)
            return -EFBIG;
        if (buffer->size < buffer->capacity)
            continue;
        if (!is_capture(buffer) && !json_report_may_start(buffer->bytes, buffer->size))
            return 0;
        if (!buffer_reserve(buffer, MIN(2 * buffer->capacity, INPUT_BYTES_MAX + 1U)))
            return -ENOMEM;
    }
}

/* A traced process holds an exclusive lock on its capture for as long as it lives. */
static bool is_live(int fd)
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

static struct report *parse_capture(const struct buffer *buffer, bool live, const char *name,
                                    struct symbolizer *symbolizer, GError **error)
{
    struct stored_capture stored;
    const char *problem = capture_inspect(&stored, buffer->bytes, buffer->size);
    if (problem)
        return fail(error, name, problem);

    void *copy = aligned_alloc(CAPTURE_ALIGNMENT, capture_converted_bytes(&stored));
    if (!copy)
        return fail(error, name, "cannot be read: there is not enough memory");
    struct capture capture;
    problem = capture_open(&capture, &stored, copy);
    struct report *report =
        problem ? fail(error, name, problem) : report_of_capture(&capture, live, symbolizer);
    free(copy);
    return report;
}

static struct report *parse(const struct buffer *buffer, bool live, const char *name,
                            struct symbolizer *symbolizer, GError **error)
{
    if (!buffer->size)
        return fail(error, name, "is empty: expected a heapjam capture or JSON report");
    if (json_report_may_start(buffer->bytes, buffer->size))
        return json_report_read(buffer->bytes, buffer->size, name, error);
    if (!is_capture(buffer))
        return fail(error, name,
                    "is not a heapjam capture or JSON report: make one with "
                    "HEAPJAM_CAPTURE=FILE or HEAPJAM_FORMAT=json");

    return parse_capture(buffer, live, name, symbolizer, error);
}

struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error)
{
    struct buffer buffer = {0};
    struct report *report = NULL;
    bool live = is_live(fd);
    int failure = buffer_read(&buffer, fd);

    if (failure == -EFBIG)
        g_set_error(error, REPORT_ERROR, 0,
                    "%s is too large: the limit for a capture or JSON report is %d GiB", name,
                    INPUT_GIB_MAX);
    else if (failure)
        g_set_error(error, REPORT_ERROR, 0, "%s cannot be read: %s", name, strerror(-failure));
    else
        report = parse(&buffer, live, name, symbolizer, error);
    free(buffer.bytes);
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
