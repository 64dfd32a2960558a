/* Tells the files that heapjam wrote from any other, by their content. Safe anywhere. */
#ifndef COLLECTOR_OWN_FILES_H
#define COLLECTOR_OWN_FILES_H

#include <stddef.h>

enum {
    EXCERPT_BYTES = 32 << 10
};

/* The first and the last EXCERPT_BYTES of a file. In a short one they overlap. */
struct excerpt {
    char head[EXCERPT_BYTES], tail[EXCERPT_BYTES];
    size_t bytes; /* in each of the two */
};

enum file_content {
    CONTENT_FOREIGN,
    CONTENT_EMPTY,
    CONTENT_REPORT, /* in any format, with nothing added to it */
    CONTENT_CAPTURE,
    CONTENT_CAPTURE_WITHOUT_ENDING,
};

enum file_content file_content_of(const struct excerpt *excerpt);

#endif
