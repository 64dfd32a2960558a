/* A checked copy of a capture, in today's version and without its unused items. */
#include "report/load/load.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* How many items of zeros may be in use after a section's last data, such as the end of a path. */
static uint64_t zero_items_in_use(enum capture_tag tag)
{
    if (tag == SECTION_LANES)
        return 0;
    return tag == SECTION_STACKS ? CAPTURE_DEPTH_MAX + 1 : 1;
}

static void drop_unused_items(struct stored_capture *stored, const struct file_bytes *file)
{
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++) {
        struct capture_section *section = &stored->sections[tag];
        if (!section->items || tag == SECTION_PROCESS || tag == SECTION_NAMES)
            continue;
        size_t end = section->offset + section->items * section->item_bytes;
        size_t used_bytes = file_bytes_used_end(file, section->offset, end) - section->offset;
        uint64_t used = (used_bytes + section->item_bytes - 1) / section->item_bytes;
        section->items = MIN(section->items, used + zero_items_in_use(tag));
    }
}

const char *compact_capture_make(struct compact_capture *compact, const struct file_bytes *file)
{
    struct stored_capture stored;

    *compact = (struct compact_capture){0};
    const char *problem = capture_inspect(&stored, file->bytes, file->size);
    if (problem)
        return problem;
    drop_unused_items(&stored, file);

    compact->size = capture_converted_bytes(&stored);
    compact->bytes = aligned_alloc(CAPTURE_ALIGNMENT, compact->size);
    if (!compact->bytes)
        return "cannot be read: there is not enough memory";
    problem = capture_open(&compact->capture, &stored, compact->bytes);
    compact->process = (struct capture_process *)(uintptr_t)compact->capture.process;
    return problem;
}

void compact_capture_clear(struct compact_capture *compact)
{
    free(compact->bytes);
    *compact = (struct compact_capture){0};
}

int64_t compact_capture_write(const struct compact_capture *compact, int fd)
{
    size_t page_bytes = (size_t)getpagesize();
    int64_t written = 0;

    if (ftruncate(fd, (off_t)compact->size) != 0)
        return -1;
    for (size_t at = 0; at < compact->size; at += page_bytes) {
        size_t bytes = MIN(page_bytes, compact->size - at);
        if (bytes_are_zero(compact->bytes + at, bytes))
            continue;
        errno = ENOSPC; /* if the write is short */
        if (pwrite(fd, compact->bytes + at, bytes, (off_t)at) != (ssize_t)bytes)
            return -1;
        written += (int64_t)page_bytes;
    }
    return written;
}

int64_t compact_capture_save(const struct compact_capture *compact, const char *path)
{
    g_autofree char *draft = NULL;
    int fd = draft_open(path, &draft);
    if (fd < 0)
        return -1;

    int64_t bytes = compact_capture_write(compact, fd);
    return draft_finish(draft, path, close(fd) == 0 && bytes >= 0) ? bytes : -1;
}
