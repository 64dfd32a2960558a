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

/* The bytes start at the first aligned address of the block. */
struct input {
    char *block, *bytes;
    size_t size, room;
};

static bool input_reserve(struct input *input, size_t room)
{
    size_t padding = input->block ? (size_t)(input->bytes - input->block) : 0;
    char *block = realloc(input->block, room + CAPTURE_ALIGNMENT);
    if (!block)
        return false;
    input->block = block;
    input->bytes = block + -(uintptr_t)block % CAPTURE_ALIGNMENT;
    input->room = room;
    if (input->bytes != block + padding)
        memmove(input->bytes, block + padding, input->size);
    return true;
}

static bool is_capture(const struct input *input)
{
    return capture_has_magic(input->bytes, input->size);
}

/* Returns 0 or -errno. It stops early at what is plainly neither kind of file, such as /dev/zero.
 */
static int input_read(struct input *input, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;
    if (status.st_size > INPUT_BYTES_MAX)
        return -EFBIG;
    if (!input_reserve(input, (size_t)status.st_size + FIRST_READ_BYTES))
        return -ENOMEM;

    for (;;) {
        ssize_t got = read(fd, input->bytes + input->size, input->room - input->size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got ? -errno : 0;
        input->size += (size_t)got;
        if (input->size > INPUT_BYTES_MAX)
            return -EFBIG;
        if (input->size < input->room)
            continue;
        if (!is_capture(input) && !json_report_may_start(input->bytes, input->size))
            return 0;
        if (!input_reserve(input, MIN(2 * input->room, INPUT_BYTES_MAX + 1U)))
            return -ENOMEM;
    }
}

/* A host holds an exclusive lock on its capture for as long as it lives. */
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

static struct report *refuse(GError **error, const char *name, const char *problem)
{
    g_set_error(error, REPORT_ERROR, 0, "%s %s", name, problem);
    return NULL;
}

static struct report *parse_capture(const struct input *input, bool live, const char *name,
                                    struct symbolizer *symbolizer, GError **error)
{
    struct stored_capture stored;
    const char *problem = capture_inspect(&stored, input->bytes, input->size);
    if (problem)
        return refuse(error, name, problem);

    void *copy = aligned_alloc(CAPTURE_ALIGNMENT, capture_converted_bytes(&stored));
    if (!copy)
        return refuse(error, name, "cannot be read: there is not enough memory");
    struct capture capture;
    problem = capture_open(&capture, &stored, copy);
    struct report *report =
        problem ? refuse(error, name, problem) : report_of_capture(&capture, live, symbolizer);
    free(copy);
    return report;
}

static struct report *parse(const struct input *input, bool live, const char *name,
                            struct symbolizer *symbolizer, GError **error)
{
    if (!input->size)
        return refuse(error, name, "is empty: expected a heapjam capture or JSON report");
    if (json_report_may_start(input->bytes, input->size))
        return json_report_read(input->bytes, input->size, name, error);
    if (!is_capture(input))
        return refuse(error, name,
                      "is not a heapjam capture or JSON report: make one with "
                      "HEAPJAM_CAPTURE=FILE or HEAPJAM_FORMAT=json");

    return parse_capture(input, live, name, symbolizer, error);
}

struct report *report_load_fd(int fd, const char *name, struct symbolizer *symbolizer,
                              GError **error)
{
    struct input input = {0};
    struct report *report = NULL;
    bool live = is_live(fd);
    int failure = input_read(&input, fd);

    if (failure == -EFBIG)
        g_set_error(error, REPORT_ERROR, 0,
                    "%s is too large: the limit for a capture or JSON report is %d GiB", name,
                    INPUT_GIB_MAX);
    else if (failure)
        g_set_error(error, REPORT_ERROR, 0, "%s cannot be read: %s", name, strerror(-failure));
    else
        report = parse(&input, live, name, symbolizer, error);
    free(input.block);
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
