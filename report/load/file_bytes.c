#include "report/load/file_bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/range.h"
#include "collector/convert.h"
#include "report/formats/json_input.h"

enum {
    INPUT_BYTES_MAX = INPUT_GIB_MAX << 30,
    FIRST_READ_BYTES = 64 << 10,
    SPARSE_BYTES_MIN = 1 << 20, /* a smaller file is read faster with its holes */
    ZERO_BLOCK_BYTES = 256,
};

static bool reserve(struct file_bytes *file, size_t capacity)
{
    char *bytes = realloc(file->bytes, capacity);
    if (!bytes)
        return false;
    file->bytes = bytes;
    file->capacity = capacity;
    return true;
}

static int read_stream(struct file_bytes *file, int fd, size_t expected_bytes)
{
    if (!reserve(file, expected_bytes + FIRST_READ_BYTES))
        return -ENOMEM;

    for (;;) {
        ssize_t got = read(fd, file->bytes + file->size, file->capacity - file->size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got ? -errno : 0;
        file->size += (size_t)got;
        if (file->size > INPUT_BYTES_MAX)
            return -EFBIG;
        if (file->size < file->capacity)
            continue;
        if (!capture_has_magic(file->bytes, file->size) &&
            !json_report_may_start(file->bytes, file->size))
            return 0;
        if (!reserve(file, MIN(2 * file->capacity, INPUT_BYTES_MAX + 1U)))
            return -ENOMEM;
    }
}

/* Looks for more data only after it has read what comes before, so that it finds whatever a live
 * capture's earlier items refer to. */
static int read_extents(struct file_bytes *file, int fd)
{
    for (off_t at = 0, size = (off_t)file->size; at < size;) {
        off_t start = lseek(fd, at, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        off_t end = start < 0 ? -1 : lseek(fd, start, SEEK_HOLE);
        if (start < at || end <= start) { /* the file system can't tell */
            start = at;
            end = size;
        }
        if (start >= size)
            break;

        ssize_t got = pread(fd, file->bytes + start, (size_t)(MIN(end, size) - start), start);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got ? -errno : 0;
        at = start + got;
        struct range extent = {(uintptr_t)start, (uintptr_t)at};
        g_array_append_val(file->extents, extent);
    }
    return 0;
}

static int read_sparse(struct file_bytes *file, int fd, size_t size)
{
    void *zeros = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return -ENOMEM;
    madvise(zeros, size, MADV_NOHUGEPAGE);
    *file = (struct file_bytes){zeros, size, size, g_array_new(FALSE, FALSE, sizeof(struct range))};

    int failure = read_extents(file, fd);
    /* What was cut off meanwhile must not pass for a hole. */
    off_t end = lseek(fd, 0, SEEK_END);
    if (end >= 0)
        file->size = MIN(size, (size_t)end);
    return failure;
}

int file_bytes_read(struct file_bytes *file, int fd)
{
    struct stat status;

    *file = (struct file_bytes){0};
    if (fstat(fd, &status) != 0)
        return -errno;
    if (status.st_size > INPUT_BYTES_MAX)
        return -EFBIG;
    if (S_ISREG(status.st_mode) && status.st_size >= SPARSE_BYTES_MIN &&
        status.st_blocks * S_BLKSIZE < status.st_size && lseek(fd, 0, SEEK_CUR) == 0)
        return read_sparse(file, fd, (size_t)status.st_size);
    return read_stream(file, fd, (size_t)status.st_size);
}

void file_bytes_clear(struct file_bytes *file)
{
    if (file->extents) {
        munmap(file->bytes, file->capacity);
        g_array_unref(file->extents);
    } else {
        free(file->bytes);
    }
    *file = (struct file_bytes){0};
}

static size_t without_last_zeros(const char *bytes, size_t start, size_t end)
{
    static const char zeros[ZERO_BLOCK_BYTES];

    while (end >= start + sizeof zeros && !memcmp(bytes + end - sizeof zeros, zeros, sizeof zeros))
        end -= sizeof zeros;
    while (end > start && !bytes[end - 1])
        end--;
    return end;
}

size_t file_bytes_used_end(const struct file_bytes *file, size_t start, size_t end)
{
    if (!file->extents)
        return without_last_zeros(file->bytes, start, end);

    for (guint i = file->extents->len; i-- > 0;) {
        struct range extent = g_array_index(file->extents, struct range, i);
        size_t from = MAX(start, extent.start);
        size_t used = without_last_zeros(file->bytes, from, MIN(end, extent.end));
        if (used > from)
            return used;
    }
    return start;
}
