/* libheapjam-attach.so and libunwind, as they are to lie in a target's memory. The target's loader
 * takes no part, as it would allocate, open files and wait for its lock. */
#ifndef REPORT_ATTACH_IMAGE_H
#define REPORT_ATTACH_IMAGE_H

#include <libelf.h>

#include "collector/common/attach.h"
#include "report/attach/host_modules.h"

/* libunwind comes first, then the library, and then the control block. */
struct image {
    struct image_file {
        Elf *elf;
        size_t start;                /* in the image */
    } libunwind, library;            /* the first has no `elf` if it is not installed */
    size_t writable, control, entry; /* likewise */
    size_t bytes;
    uint32_t checksum;
    GBytes *stub;
    GArray *imports; /* of uint64_t: the target's address for each of the library's symbols */
};

/* Call image_close() whatever it returns. */
bool image_open(struct image *image, const GArray *modules, GError **error);
void image_close(struct image *image);

/* Writes it at `address` in the target, where there are zeros. */
bool image_write(const struct image *image, const struct target *target, uint64_t address);

#endif
