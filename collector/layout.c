/* Where the sections lie: in a full-size table, and in a copy of only its used part. */
#include <string.h>

#include "collector/collector.h"
#include "collector/reader.h"

#define MEMBER(name) (((struct capture_table *)0)->name)
#define ARRAY_SECTION(tag, name)                                                                   \
    [tag] = {tag, sizeof MEMBER(name)[0], offsetof(struct capture_table, name),                    \
             sizeof MEMBER(name) / sizeof MEMBER(name)[0]}

static const struct capture_header full_header = {
    .magic = CAPTURE_MAGIC,
    .version = CAPTURE_VERSION,
    .section_count = SECTION_COUNT,
    .file_bytes = sizeof(struct capture_table),
    .sections =
        {
            [SECTION_PROCESS] = {SECTION_PROCESS, sizeof MEMBER(process),
                                 offsetof(struct capture_table, process), 1},
            ARRAY_SECTION(SECTION_LANES, lanes),
            ARRAY_SECTION(SECTION_TALLIES, tallies),
            ARRAY_SECTION(SECTION_STACKS, stack_words),
            ARRAY_SECTION(SECTION_MODULES, modules),
            ARRAY_SECTION(SECTION_PATHS, paths),
            ARRAY_SECTION(SECTION_LOCKS, locks),
            ARRAY_SECTION(SECTION_NAMES, names),
        },
};

void capture_table_describe(struct capture_table *table)
{
    table->header = full_header;
}

uint32_t capture_item_bytes(enum capture_tag tag)
{
    return full_header.sections[tag].item_bytes;
}

static unsigned lanes_used(const struct capture_table *table)
{
    unsigned used = COLLECTOR_LANES;
    while (used && !table->lanes[used - 1].latest_ns)
        used--;
    return used;
}

void collector_pieces(const struct collector *collector, struct capture_pieces *pieces)
{
    pieces->header = full_header;
    struct capture_section *sections = pieces->header.sections;

    /* In the sections' order, so that whatever a counted item refers to is counted too. */
    sections[SECTION_LANES].items = lanes_used(collector->table);
    sections[SECTION_TALLIES].items = collector->tallies_used;
    sections[SECTION_STACKS].items = collector->stack_words_used;
    sections[SECTION_MODULES].items = collector->modules_used;
    sections[SECTION_PATHS].items = collector->path_bytes_used;
    sections[SECTION_LOCKS].items = collector->locks_used;

    uint64_t offset = sizeof pieces->header;
    for (unsigned i = 0; i < SECTION_COUNT; i++) {
        size_t bytes = sections[i].items * sections[i].item_bytes;
        bytes += -bytes % CAPTURE_ALIGNMENT;
        pieces->sections[i].start = (const char *)collector->table + sections[i].offset;
        pieces->sections[i].bytes = bytes;
        sections[i].offset = offset;
        offset += bytes;
    }
    pieces->header.file_bytes = offset;
}
