/* The content of an input in memory. The holes of a sparse file cost neither time nor memory. */
#ifndef REPORT_LOAD_FILE_BYTES_H
#define REPORT_LOAD_FILE_BYTES_H

#include <glib.h>
#include <stddef.h>

enum {
    INPUT_GIB_MAX = 1
};

struct file_bytes {
    char *bytes;
    size_t size, capacity;
    GArray *extents; /* of a large file: the struct range of each part that is not a hole */
};

/* Reads a file or a pipe from front to back, and leaves it open. Stops early if the input is
 * neither a capture nor JSON, such as /dev/zero. It expands gzip, and the limit is on the result.
 * Returns 0 or -errno: ENODATA for a truncated gzip file, and EBADMSG for a damaged one. Clear
 * `file` in any case. */
int file_bytes_read(struct file_bytes *file, int fd);
void file_bytes_clear(struct file_bytes *file);

/* The offset that follows the last nonzero byte from `start` up to `end`; `start` if none is. */
size_t file_bytes_used_end(const struct file_bytes *file, size_t start, size_t end);

#endif
