#include "report/load/live_sections.h"

#include <glib.h>

#include "report/load/zeros.h"
#include "report/symbols/live_bytes.h"

/* The parts of items whose words are true only together. Half of a change to a lock's queue would
 * read as a wait as long as the process's life. */
static const struct part {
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

size_t live_sections_next(const struct stored_capture *stored, size_t offset, size_t size)
{
    size_t next = size;

    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        if (stored->sections[tag].offset > offset)
            next = MIN(next, stored->sections[tag].offset);
    return next;
}

static void read_again(const struct part *part, struct capture_section section, int fd, char *copy)
{
    size_t bytes = MIN(part->end, section.item_bytes) - part->start;

    for (size_t i = 0; i < MIN(section.items, part->items_max); i++) {
        size_t at = section.offset + i * section.item_bytes + part->start;
        if (!bytes_are_zero(copy + at, bytes))
            live_bytes_read(fd, copy + at, bytes, (off_t)at);
    }
}

void live_sections_finish(const struct stored_capture *stored, size_t offset, int fd, char *copy)
{
    /* Pairs with the host's releases: later sections have all that this one refers to. */
    atomic_thread_fence(memory_order_acquire);
    for (const struct part *part = parts; part < parts + G_N_ELEMENTS(parts); part++)
        if (stored->sections[part->tag].offset == offset)
            read_again(part, stored->sections[part->tag], fd, copy);
}
