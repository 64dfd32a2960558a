/* Which files heapjam may replace, and where it keeps a capture that it must not lose. The library
 * and the command both follow these rules; docs/settings.md describes them. Safe anywhere. */
#ifndef COLLECTOR_OWN_FILES_H
#define COLLECTOR_OWN_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "collector/common/text.h"

enum {
    EXCERPT_BYTES = 32 << 10,
    EARLIER_CAPTURES_MAX = 3,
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

enum earlier_name {
    EARLIER_NAME_FREE,
    EARLIER_NAME_OURS, /* has a capture without an ending, which may be replaced */
    EARLIER_NAME_FOREIGN,
};

/* Says what is at a path, and for EARLIER_NAME_OURS, when it was last modified. */
typedef enum earlier_name earlier_name_examiner(const char *path, uint64_t *modified_ns,
                                                void *context);

/* Sets `name` to the path to which to move the capture at `path`: for "a.capture", one of
 * "a.earlier-1.capture" and so on. Of the first EARLIER_CAPTURES_MAX that are not foreign, it takes
 * a free one, or else the oldest. Returns what is there, which is foreign if it found none. */
enum earlier_name earlier_name_choose(struct text *name, const char *path,
                                      earlier_name_examiner *examine, void *context);

#endif
