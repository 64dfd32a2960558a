/* The captures that `heapjam run --capture` keeps. */
#ifndef REPORT_LAUNCH_KEPT_CAPTURES_H
#define REPORT_LAUNCH_KEPT_CAPTURES_H

#include <glib.h>
#include <stdbool.h>

#include "report/load/compact_capture.h"

struct kept_captures {
    const char *pattern; /* NULL if none are kept; the functions then do nothing */
    const char *folder;  /* of the live captures */
    GHashTable *links;   /* a live capture's name to the path of the link to it */
    bool has_given_notice;
    unsigned failures;
    const char *first_failure;
};

void kept_captures_init(struct kept_captures *kept, const char *pattern, const char *folder);

/* Makes the path that a live capture will be kept at a link to it, so that `heapjam top` finds it
 * while its process runs. */
void kept_captures_link(struct kept_captures *kept, const char *name);

/* Replaces that link by the capture. */
void kept_captures_save(struct kept_captures *kept, const char *name,
                        const struct compact_capture *compact);

/* Removes that link, for a capture that can't be read. */
void kept_captures_unlink(struct kept_captures *kept, const char *name);

/* Returns false, after printing an error, if any could not be kept. */
bool kept_captures_check(const struct kept_captures *kept);

/* Removes the links that are left, unless the folder stays. */
void kept_captures_clear(struct kept_captures *kept, bool folder_stays);

#endif
