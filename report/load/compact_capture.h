/* A checked copy of a capture, in today's version and without its unused items. */
#ifndef REPORT_LOAD_COMPACT_CAPTURE_H
#define REPORT_LOAD_COMPACT_CAPTURE_H

#include "collector/reader.h"
#include "report/load/file_bytes.h"

struct compact_capture {
    char *bytes; /* as a file would have them */
    size_t size;
    struct capture capture;          /* points into the bytes */
    struct capture_process *process; /* likewise, for a caller that knows how it ended */
};

/* Returns NULL, or what is wrong as a phrase to follow the file's name. Clear it in any case. */
const char *compact_capture_make(struct compact_capture *compact, const struct file_bytes *file);
void compact_capture_clear(struct compact_capture *compact);

/* The first writes to an empty file. The second replaces `path`, and follows no link there. Pages
 * of zeros become holes. Each returns the bytes that the file takes, or -1 with errno set. */
int64_t compact_capture_write(const struct compact_capture *compact, int fd);
int64_t compact_capture_save(const struct compact_capture *compact, const char *path);

#endif
