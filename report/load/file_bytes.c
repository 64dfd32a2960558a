/* The content of an input in memory. */
#include "report/load/load.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "report/formats/json_input.h"

/* How to copy a capture that its process may still be writing: one section after another, in the
 * file's order. docs/capture-format.md has the rules. */

/* The parts of items whose words are true only together. Half of a change to a lock's queue would
 * read as a wait as long as the process's life. */
static const struct unit {
    enum capture_tag tag;
    size_t items_max;
    size_t start, end;
} parts[] = {
    {SECTION_PROCESS, 1, 0, sizeof(struct capture_process)},
    {SECTION_LOCKS, COLLECTOR_LOCKS, 0, sizeof(struct queue)},
    {SECTION_LOCKS, COLLECTOR_LOCKS, offsetof(struct capture_lock, arena),
     sizeof(struct capture_lock)},
    {SECTION_ALLOCATORS, CAPTURE_ALLOCATORS, 0, sizeof(struct capture_allocator)},
};

/* The first offset after `offset` at which a section starts, or else `size`. */
static size_t live_sections_next(const struct stored_capture *stored, size_t offset, size_t size)
{
    size_t next = size;

    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        if (stored->sections[tag].offset > offset)
            next = MIN(next, stored->sections[tag].offset);
    return next;
}

static void read_again(const struct unit *part, struct capture_section section, int fd, char *copy)
{
    size_t bytes = MIN(part->end, section.item_bytes) - part->start;

    for (size_t i = 0; i < MIN(section.items, part->items_max); i++) {
        size_t at = section.offset + i * section.item_bytes + part->start;
        if (!bytes_are_zero(copy + at, bytes))
            live_bytes_read(fd, copy + at, bytes, (off_t)at);
    }
}

/* Call it once the section at `offset` is in `copy`, and before reading on. */
static void live_sections_finish(const struct stored_capture *stored, size_t offset, int fd,
                                 char *copy)
{
    /* Pairs with the host's releases: later sections have all that this one refers to. */
    atomic_thread_fence(memory_order_acquire);
    for (const struct unit *part = parts; part < parts + G_N_ELEMENTS(parts); part++)
        if (stored->sections[part->tag].offset == offset)
            read_again(part, stored->sections[part->tag], fd, copy);
}

enum {
    INPUT_BYTES_MAX = INPUT_GIB_MAX << 30,
    FIRST_READ_BYTES = 64 << 10,
    /* A smaller file is no live capture, and is read faster with its holes. */
    SPARSE_BYTES_MIN = 1 << 20,
    HEADER_BYTES_MAX = 4096,
    ZERO_BLOCK_BYTES = 256,
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* the 16 has zlib expect a gzip header */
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

static bool is_gzip(const struct file_bytes *file)
{
    return file->size >= 2 && memcmp(file->bytes, "\x1f\x8b", 2) == 0;
}

/* Makes room for more. Returns 1, or 0 if the rest is not worth having, or -errno. */
static int make_room(struct file_bytes *file)
{
    if (file->size > INPUT_BYTES_MAX)
        return -EFBIG;
    if (file->size < file->capacity)
        return 1;
    if (!capture_has_magic(file->bytes, file->size) &&
        !json_report_may_start(file->bytes, file->size) && !is_gzip(file))
        return 0;
    return reserve(file, MIN(2 * file->capacity, INPUT_BYTES_MAX + 1U)) ? 1 : -ENOMEM;
}

static int read_stream(struct file_bytes *file, int fd, size_t expected_bytes)
{
    int result = reserve(file, expected_bytes + FIRST_READ_BYTES) ? 1 : -ENOMEM;

    for (; result > 0; result = make_room(file)) {
        ssize_t got =
            TEMP_FAILURE_RETRY(read(fd, file->bytes + file->size, file->capacity - file->size));
        if (got <= 0)
            return got ? -errno : 0;
        file->size += (size_t)got;
    }
    return result;
}

static int inflate_all(struct file_bytes *file, z_stream *stream)
{
    int result = reserve(file, FIRST_READ_BYTES) ? 1 : -ENOMEM;

    for (; result > 0; result = make_room(file)) {
        stream->next_out = (Bytef *)file->bytes + file->size;
        stream->avail_out = (uInt)(file->capacity - file->size);
        int status = inflate(stream, Z_NO_FLUSH);
        file->size = file->capacity - stream->avail_out;
        if (status == Z_STREAM_END && !stream->avail_in)
            return file->size > INPUT_BYTES_MAX ? -EFBIG : 0;
        if (status == Z_STREAM_END) /* A gzip file may have several members. */
            inflateReset(stream);
        else if (status != Z_OK)
            return status == Z_BUF_ERROR ? -ENODATA : status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
    }
    return result;
}

static int expand(struct file_bytes *file)
{
    struct file_bytes packed = *file;
    z_stream stream = {.next_in = (Bytef *)packed.bytes, .avail_in = (uInt)packed.size};

    *file = (struct file_bytes){0};
    int failure =
        inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK ? inflate_all(file, &stream) : -ENOMEM;
    inflateEnd(&stream);
    file_bytes_clear(&packed);
    return failure;
}

static int read_extents(struct file_bytes *file, int fd, size_t from, size_t until)
{
    for (off_t at = (off_t)from, size = (off_t)until; at < size;) {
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

/* It looks for a section's data only after it has read those before, and so finds whatever a live
 * capture's earlier items refer to. Any other file is one section. */
static int read_sections(struct file_bytes *file, int fd)
{
    struct stored_capture stored;

    if (pread(fd, file->bytes, HEADER_BYTES_MAX, 0) < 0 ||
        capture_inspect(&stored, file->bytes, file->size))
        return read_extents(file, fd, 0, file->size);
    for (size_t at = 0, next; at < file->size; at = next) {
        next = live_sections_next(&stored, at, file->size);
        int failure = read_extents(file, fd, at, next);
        if (failure)
            return failure;
        live_sections_finish(&stored, at, fd, file->bytes);
    }
    return 0;
}

static int read_sparse(struct file_bytes *file, int fd, size_t size)
{
    void *zeros = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return -ENOMEM;
    madvise(zeros, size, MADV_NOHUGEPAGE);
    *file = (struct file_bytes){zeros, size, size, array_new(struct range)};

    int failure = read_sections(file, fd);
    /* What was cut off meanwhile must not pass for a hole. */
    off_t end = lseek(fd, 0, SEEK_END);
    if (end >= 0)
        file->size = MIN(size, (size_t)end);
    return failure;
}

static int read_as_stored(struct file_bytes *file, int fd)
{
    struct stat status;

    *file = (struct file_bytes){0};
    if (fstat(fd, &status) != 0)
        return -errno;
    if (status.st_size > INPUT_BYTES_MAX)
        return -EFBIG;
    if (S_ISREG(status.st_mode) && status.st_size >= SPARSE_BYTES_MIN &&
        lseek(fd, 0, SEEK_CUR) == 0)
        return read_sparse(file, fd, (size_t)status.st_size);
    return read_stream(file, fd, (size_t)status.st_size);
}

int file_bytes_read(struct file_bytes *file, int fd)
{
    int failure = read_as_stored(file, fd);
    return !failure && is_gzip(file) ? expand(file) : failure;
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
    while (end >= start + ZERO_BLOCK_BYTES &&
           bytes_are_zero(bytes + end - ZERO_BLOCK_BYTES, ZERO_BLOCK_BYTES))
        end -= ZERO_BLOCK_BYTES;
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
