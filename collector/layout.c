/* Where the sections of a capture lie. */
#include "collector/layout.h"

#include <stddef.h>

#define MEMBER(name) (((struct capture_table *)0)->name)
#define ARRAY_SECTION(tag, name)                                                                   \
    {                                                                                              \
        tag, sizeof MEMBER(name)[0], offsetof(struct capture_table, name),                         \
            sizeof MEMBER(name) / sizeof MEMBER(name)[0]                                           \
    }

const struct capture_header layout_full = {
    .magic = CAPTURE_MAGIC,
    .version = CAPTURE_VERSION,
    .section_count = SECTION_COUNT,
    .file_bytes = sizeof(struct capture_table),
    .sections =
        {
            {SECTION_PROCESS, sizeof MEMBER(process), offsetof(struct capture_table, process), 1},
            ARRAY_SECTION(SECTION_LANES, lanes),
            ARRAY_SECTION(SECTION_TALLIES, tallies),
            ARRAY_SECTION(SECTION_HELD_LOCKS, held_locks),
            ARRAY_SECTION(SECTION_STACKS, stack_words),
            ARRAY_SECTION(SECTION_MODULES, modules),
            ARRAY_SECTION(SECTION_PATHS, paths),
            ARRAY_SECTION(SECTION_LOCKS, locks),
            ARRAY_SECTION(SECTION_NAMES, names),
            ARRAY_SECTION(SECTION_ALLOCATORS, allocators),
        },
};

struct capture_header layout_compact(const uint64_t items[SECTION_COUNT])
{
    struct capture_header header = layout_full;

    header.file_bytes = sizeof header;
    for (unsigned i = 0; i < SECTION_COUNT; i++) {
        struct capture_section *section = &header.sections[i];
        section->items = items[section->tag];
        section->offset = header.file_bytes;
        header.file_bytes += layout_section_bytes(*section);
    }
    return header;
}

struct capture_section layout_section(const struct capture_header *header, enum capture_tag tag)
{
    const struct capture_section *section = header->sections;
    while (section->tag != tag)
        section++;
    return *section;
}
