/* How to copy a capture that its process may still be writing: one section after another, in the
 * file's order. docs/capture-format.md has the rules. */
#ifndef REPORT_LOAD_LIVE_SECTIONS_H
#define REPORT_LOAD_LIVE_SECTIONS_H

#include "collector/convert.h"

/* The first offset after `offset` at which a section starts, or else `size`. */
size_t live_sections_next(const struct stored_capture *stored, size_t offset, size_t size);

/* Call it once the section at `offset` is in `copy`, and before reading on. */
void live_sections_finish(const struct stored_capture *stored, size_t offset, int fd, char *copy);

#endif
