/* Reads a stored capture of any version. */
#include "collector/reader.h"

#include <elf.h>
#include <string.h>

#include "collector/internal.h"
#include "collector/layout.h"

/* Brings a stored capture of any version into the layout of capture.h. */

static const char truncated[] = "is a truncated capture: it is shorter than its header says";
static const char bad_sections[] = "is a corrupt capture: its list of sections is damaged";

/* The size that each section's items had at first. Items only grow, so a smaller one
 * means damage. */
static const uint32_t first_item_bytes[SECTION_COUNT] = {
    [SECTION_PROCESS] = 6336, [SECTION_LANES] = 49216, [SECTION_TALLIES] = 64,
    [SECTION_STACKS] = 8,     [SECTION_MODULES] = 40,  [SECTION_PATHS] = 1,
    [SECTION_LOCKS] = 128,    [SECTION_NAMES] = 24,    [SECTION_ALLOCATORS] = 2048,
    [SECTION_HELD_LOCKS] = 2,
};

bool capture_has_magic(const void *bytes, size_t size)
{
    return size >= strlen(CAPTURE_MAGIC) && !memcmp(bytes, CAPTURE_MAGIC, strlen(CAPTURE_MAGIC));
}

/* The header's fields before its list of sections, whose length differs between versions. */
struct header_start {
    char magic[8];
    uint32_t version, section_count;
    uint64_t file_bytes;
    struct capture_section sections[];
};

static const char *check_header(const struct header_start *header, size_t size)
{
    if (!capture_has_magic(header, size))
        return "is not a heapjam capture";
    if (size < sizeof *header)
        return truncated;
    if (header->version > CAPTURE_VERSION)
        return "is a capture from a newer heapjam: upgrade to read it";
    if (size < header->file_bytes)
        return truncated;
    if (!header->version || size != header->file_bytes ||
        header->section_count > (size - sizeof *header) / sizeof *header->sections)
        return "is a corrupt capture: its header is damaged";
    return NULL;
}

static bool section_fits(struct capture_section section, size_t size)
{
    return section.item_bytes && section.offset <= size &&
           section.offset % CAPTURE_ALIGNMENT == 0 &&
           section.items <= (size - section.offset) / section.item_bytes;
}

const char *capture_inspect(struct stored_capture *stored, const void *bytes, size_t size)
{
    const struct header_start *header = bytes;
    const char *problem = check_header(header, size);
    if (problem)
        return problem;

    *stored = (struct stored_capture){.bytes = bytes, .version = header->version};
    for (size_t i = 0; i < header->section_count; i++) {
        struct capture_section section = header->sections[i];
        if (section.tag >= SECTION_COUNT)
            continue;
        if (!section_fits(section, size) || section.item_bytes < first_item_bytes[section.tag])
            return bad_sections;
        stored->sections[section.tag] = section;
    }
    for (unsigned tag = 0; tag < SECTIONS_REQUIRED; tag++)
        if (!stored->sections[tag].item_bytes)
            return bad_sections;
    if (stored->sections[SECTION_PROCESS].items != 1 ||
        stored->sections[SECTION_NAMES].items != CAPTURE_NAMES ||
        stored->sections[SECTION_ALLOCATORS].items > CAPTURE_ALLOCATORS)
        return bad_sections;
    return NULL;
}

static struct capture_header converted_header(const struct stored_capture *stored)
{
    uint64_t items[SECTION_COUNT];
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        items[tag] = stored->sections[tag].items;
    /* All of them, so that a live capture's stack or lock can name one that is not stored yet. */
    items[SECTION_ALLOCATORS] = CAPTURE_ALLOCATORS;
    /* Zeros stand for those that a file lacks. */
    if (items[SECTION_HELD_LOCKS] < items[SECTION_TALLIES])
        items[SECTION_HELD_LOCKS] = items[SECTION_TALLIES];
    return layout_compact(items);
}

size_t capture_converted_bytes(const struct stored_capture *stored)
{
    return converted_header(stored).file_bytes;
}

static void copy_items(char *into, struct capture_section to, const char *bytes,
                       struct capture_section from)
{
    if (to.item_bytes == from.item_bytes) {
        memcpy(into + to.offset, bytes + from.offset, from.items * to.item_bytes);
        return;
    }
    size_t common = to.item_bytes < from.item_bytes ? to.item_bytes : from.item_bytes;
    for (size_t i = 0; i < from.items; i++)
        memcpy(into + to.offset + i * to.item_bytes, bytes + from.offset + i * from.item_bytes,
               common);
}

static void *section_in(struct capture_header *header, enum capture_tag tag)
{
    return (char *)header + layout_section(header, tag).offset;
}

static uint64_t latest_moment(struct capture_header *header)
{
    const struct capture_process *process = section_in(header, SECTION_PROCESS);
    const struct capture_lane *lanes = section_in(header, SECTION_LANES);
    uint64_t latest = process->sampled_ns;

    for (size_t i = 0; i < layout_section(header, SECTION_LANES).items; i++)
        latest = lanes[i].latest_ns > latest ? lanes[i].latest_ns : latest;
    return latest;
}

/* Version 1 has a queue in one word: the count in 16 bits, below 48 bits of the sum of moments. */
static struct queue widen_queue(uint64_t word, uint64_t latest_ns)
{
    uint64_t count = (uint16_t)word;
    int64_t elapsed = (int64_t)((count * latest_ns << 16) - (word - count)) / (1 << 16);
    return (struct queue){count, count * latest_ns - (uint64_t)elapsed};
}

static void upgrade_version_1(struct capture_header *header)
{
    /* It has no flags for the allocator, but this remark in place of the only one. */
    static const char remark[] = "The program limits its arenas with mallopt()";
    struct capture_process *process = section_in(header, SECTION_PROCESS);
    struct capture_allocator *allocator = section_in(header, SECTION_ALLOCATORS);
    struct capture_lock *locks = section_in(header, SECTION_LOCKS);
    uint64_t latest_ns = latest_moment(header);

    if (memmem(process->remarks, sizeof process->remarks, remark, strlen(remark)))
        allocator->flags |= ALLOCATOR_LIMIT_SET_BY_MALLOPT;
    for (size_t i = 0; i < layout_section(header, SECTION_LOCKS).items; i++) {
        locks[i].unfinished = widen_queue(locks[i].unfinished.count, latest_ns);
        locks[i].ready_ns = 0;
    }
}

/* Captures that don't name their CPU are from the releases that ran on only one. */
static void assume_first_machine(struct capture_process *process)
{
    if (process->machine)
        return;
    process->machine = EM_X86_64;
    process->page_bytes = 4096;
}

static void add_count(_Atomic uint64_t *into, uint64_t amount)
{
    uint64_t sum;
    *into = __builtin_add_overflow(*into, amount, &sum) ? UINT64_MAX : sum;
}

/* A lock may be newer than a copy's list of them, and then counts as lock 0. An item whose lock
 * can't exist stays where it is, for the reader to refuse. */
static void add_lanes_to_locks(struct capture_header *header)
{
    struct capture_lane *lanes = section_in(header, SECTION_LANES);
    struct capture_lock *locks = section_in(header, SECTION_LOCKS);
    size_t lane_count = layout_section(header, SECTION_LANES).items;
    size_t lock_count = layout_section(header, SECTION_LOCKS).items;

    for (size_t i = 0; i < lane_count * CAPTURE_LANE_LOCKS; i++) {
        struct capture_lane_lock *item =
            &lanes[i / CAPTURE_LANE_LOCKS].locks[i % CAPTURE_LANE_LOCKS];
        uint64_t index = item->lock - 1;
        if (index >= lock_count && index < COLLECTOR_LOCKS)
            index = 0;
        if (index >= lock_count)
            continue;
        struct lock_counts *into = &locks[index].counts;
        add_count(&into->count, item->counts.count);
        add_count(&into->wait_ns, item->counts.wait_ns);
        add_count(&into->wake_count, item->counts.wake_count);
        add_count(&into->wake_ns, item->counts.wake_ns);
        if (item->counts.max_wait_ns > into->max_wait_ns)
            into->max_wait_ns = item->counts.max_wait_ns;
        memset(item, 0, sizeof *item);
    }
}

/* A copy of a running host's tally may have a count that is newer than its first word. */
static void clear_unwritten_tallies(struct capture_header *header)
{
    struct capture_tally *tallies = section_in(header, SECTION_TALLIES);

    for (size_t i = 0, count = layout_section(header, SECTION_TALLIES).items; i < count; i++)
        if (!tallies[i].role && !tallies[i].stack)
            memset(&tallies[i], 0, sizeof tallies[i]);
}

/* Writes a capture of today's version, with the lanes' counts for each lock moved into that lock.
 * `copy` is aligned to CAPTURE_ALIGNMENT, and has room for
 * capture_converted_bytes(). */
static void capture_convert(const struct stored_capture *stored, void *copy)
{
    struct capture_header header = converted_header(stored);

    memset(copy, 0, header.file_bytes);
    memcpy(copy, &header, sizeof header);
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        copy_items(copy, layout_section(&header, tag), stored->bytes, stored->sections[tag]);
    if (!stored->sections[SECTION_ALLOCATORS].items) {
        const struct capture_process *process = section_in(copy, SECTION_PROCESS);
        memcpy(section_in(copy, SECTION_ALLOCATORS), process->only_allocator,
               sizeof process->only_allocator);
    }
    if (stored->version == 1)
        upgrade_version_1(copy);
    if (stored->version < 3)
        ((struct capture_process *)section_in(copy, SECTION_PROCESS))->flags |=
            PROCESS_PREDATES_SAMPLING;
    assume_first_machine(section_in(copy, SECTION_PROCESS));
    add_lanes_to_locks(copy);
    clear_unwritten_tallies(copy);
}

#define IS_TERMINATED(text) (memchr(text, 0, sizeof(text)) != NULL)

static void point_into(struct capture *capture, const struct capture_header *header)
{
    size_t items[SECTION_COUNT];
    const void *start[SECTION_COUNT];

    for (unsigned tag = 0; tag < SECTION_COUNT; tag++) {
        start[tag] = (const char *)header + layout_section(header, tag).offset;
        items[tag] = layout_section(header, tag).items;
    }
    *capture = (struct capture){
        .process = start[SECTION_PROCESS],
        .lanes = start[SECTION_LANES],
        .lane_count = items[SECTION_LANES],
        .tallies = start[SECTION_TALLIES],
        .tally_count = items[SECTION_TALLIES],
        .held_locks = start[SECTION_HELD_LOCKS],
        .stack_words = start[SECTION_STACKS],
        .stack_word_count = items[SECTION_STACKS],
        .modules = start[SECTION_MODULES],
        .module_count = items[SECTION_MODULES],
        .paths = start[SECTION_PATHS],
        .path_bytes = items[SECTION_PATHS],
        .locks = start[SECTION_LOCKS],
        .lock_count = items[SECTION_LOCKS],
        .names = start[SECTION_NAMES],
        .allocators = start[SECTION_ALLOCATORS],
    };
}

static bool process_is_valid(const struct capture_process *process)
{
    return process->pid && process->ending <= ENDING_DETACHED && process->depth &&
           process->command_bytes <= sizeof process->command &&
           (!process->command_bytes || !process->command[process->command_bytes - 1]) &&
           IS_TERMINATED(process->host) && IS_TERMINATED(process->remarks) &&
           IS_TERMINATED(process->environment) && IS_TERMINATED(process->preload);
}

static bool allocators_are_valid(const struct capture_allocator *allocator)
{
    for (size_t i = 0; i < CAPTURE_ALLOCATORS; i++, allocator++)
        if (!IS_TERMINATED(allocator->name) || !IS_TERMINATED(allocator->version) ||
            !IS_TERMINATED(allocator->note) || !IS_TERMINATED(allocator->module) ||
            !IS_TERMINATED(allocator->prefix) || !IS_TERMINATED(allocator->settings) ||
            allocator->coverage > COVERAGE_FULL || allocator->class_slack >= 16)
            return false;
    return true;
}

static bool names_are_valid(const struct capture *capture)
{
    for (size_t i = 0; i < capture->module_count; i++) {
        const struct capture_module *module = &capture->modules[i];
        if (module->build_id_bytes > CAPTURE_BUILD_ID_MAX || module->path >= capture->path_bytes ||
            !memchr(&capture->paths[module->path], 0, capture->path_bytes - module->path))
            return false;
    }
    for (size_t i = 0; i < capture->lock_count; i++)
        if (!IS_TERMINATED(capture->locks[i].name) ||
            capture->locks[i].allocator >= CAPTURE_ALLOCATORS)
            return false;
    for (size_t i = 0; i < CAPTURE_NAMES; i++)
        if (!IS_TERMINATED(capture->names[i].text))
            return false;
    return true;
}

/* capture_convert() has cleared every item whose lock can exist. */
static bool lanes_are_valid(const struct capture *capture)
{
    for (size_t i = 0; i < capture->lane_count; i++)
        for (size_t k = 0; k < CAPTURE_LANE_LOCKS; k++)
            if (capture->lanes[i].locks[k].lock)
                return false;
    return true;
}

static bool tally_is_valid(const struct capture *capture, const struct capture_tally *tally)
{
    if (tally->role < ROLE_WAITER || tally->role >= ROLE_END || tally->operation >= OP_COUNT ||
        tally->size_class >= SIZE_CLASSES)
        return false;
    unsigned lock = capture->held_locks[tally - capture->tallies];
    if (lock && lock >= capture->lock_count)
        return false;
    if (!tally->stack)
        return true;

    size_t first_frame = (size_t)tally->stack + STACK_HEADER_WORDS;
    if (first_frame > capture->stack_word_count)
        return false;
    const struct capture_stack *stack = capture_stack_of(capture, tally);
    if (stack->depth > CAPTURE_DEPTH_MAX ||
        stack->depth > capture->stack_word_count - first_frame ||
        stack_allocator(stack) >= CAPTURE_ALLOCATORS)
        return false;
    for (unsigned i = 0; i < stack->depth; i++)
        if (frame_module(stack->frames[i]) >= capture->module_count)
            return false;
    return stack->hash == stack_hash(stack->frames, stack->depth, stack->flags);
}

const char *capture_open(struct capture *capture, const struct stored_capture *stored, void *copy)
{
    capture_convert(stored, copy);
    point_into(capture, copy);
    if (!process_is_valid(capture->process) || !allocators_are_valid(capture->allocators))
        return "is a corrupt capture: its description of the process is damaged";
    if (!names_are_valid(capture))
        return "is a corrupt capture: the name of a module, lock or thread is damaged";
    if (!lanes_are_valid(capture))
        return "is a corrupt capture: it has counts for a lock that it lacks";
    for (size_t i = 0; i < capture->tally_count; i++)
        if (capture->tallies[i].sums[SUM_EVENTS] && !tally_is_valid(capture, &capture->tallies[i]))
            return "is a corrupt capture: a stack is damaged";
    return NULL;
}

const struct capture_stack *capture_stack_of(const struct capture *capture,
                                             const struct capture_tally *tally)
{
    return tally->stack ? (const struct capture_stack *)&capture->stack_words[tally->stack] : NULL;
}
