/* Brings a stored capture of any version into the layout of capture.h. Items that were shorter get
 * zeros for their missing fields, and sections that did not exist yet are empty. Nothing here
 * allocates or makes a system call. */
#ifndef COLLECTOR_CONVERT_H
#define COLLECTOR_CONVERT_H

#include <stdbool.h>
#include <stddef.h>

#include "collector/capture.h"

struct stored_capture {
    const char *bytes;
    uint32_t version;
    /* By tag, and all inside the bytes. The caller may lower a count to leave out unused items. */
    struct capture_section sections[SECTION_COUNT];
};

/* Whether the bytes start as a capture of any version does. */
bool capture_has_magic(const void *bytes, size_t size);

/* Checks the header of untrusted bytes, which must be aligned to 8 and must not change, and finds
 * the sections. Returns NULL, or what is wrong as a phrase to follow the file's name. */
const char *capture_inspect(struct stored_capture *stored, const void *bytes, size_t size);

size_t capture_converted_bytes(const struct stored_capture *stored);

/* Writes a capture of today's version, with the lanes' counts for each lock moved into that lock.
 * `copy` is aligned to CAPTURE_ALIGNMENT, and has room for
 * capture_converted_bytes(). */
void capture_convert(const struct stored_capture *stored, void *copy);

#endif
