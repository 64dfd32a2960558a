#include "collector/reader.h"

#include <string.h>

#include "collector/internal.h"

#define IS_ENDED(text) (memchr(text, 0, sizeof(text)) != NULL)

static const char truncated[] = "is a truncated capture: it is shorter than its header says";

bool capture_has_magic(const void *bytes, size_t size)
{
    return size >= strlen(CAPTURE_MAGIC) && !memcmp(bytes, CAPTURE_MAGIC, strlen(CAPTURE_MAGIC));
}

static const char *check_header(const struct capture_header *header, size_t size)
{
    if (!capture_has_magic(header, size))
        return "is not a heapjam capture";
    if (size < offsetof(struct capture_header, sections))
        return truncated;
    if (header->version > CAPTURE_VERSION)
        return "is a capture from a newer heapjam: upgrade to read it";
    if (size < header->file_bytes || size < sizeof *header)
        return truncated;
    size_t room = size - offsetof(struct capture_header, sections);
    if (!header->version || size != header->file_bytes ||
        header->section_count > room / sizeof(struct capture_section))
        return "is a corrupt capture: its header is damaged";
    return NULL;
}

static bool find_sections(struct capture *capture, const char *bytes, size_t size)
{
    const struct capture_header *header = (const void *)bytes;
    const struct capture_section *listed =
        (const void *)(bytes + offsetof(struct capture_header, sections));
    const void *start[SECTION_COUNT] = {0};
    size_t items[SECTION_COUNT] = {0};

    for (size_t i = 0; i < header->section_count; i++) {
        struct capture_section section = listed[i];
        if (section.tag >= SECTION_COUNT)
            continue;
        if (section.item_bytes != capture_item_bytes(section.tag) || section.offset > size ||
            section.offset % CAPTURE_ALIGNMENT ||
            section.items > (size - section.offset) / section.item_bytes)
            return false;
        start[section.tag] = bytes + section.offset;
        items[section.tag] = section.items;
    }
    for (unsigned tag = 0; tag < SECTION_COUNT; tag++)
        if (!start[tag])
            return false;

    *capture = (struct capture){
        .process = start[SECTION_PROCESS],
        .lanes = start[SECTION_LANES],
        .lane_count = items[SECTION_LANES],
        .tallies = start[SECTION_TALLIES],
        .tally_count = items[SECTION_TALLIES],
        .stack_words = start[SECTION_STACKS],
        .stack_word_count = items[SECTION_STACKS],
        .modules = start[SECTION_MODULES],
        .module_count = items[SECTION_MODULES],
        .paths = start[SECTION_PATHS],
        .path_bytes = items[SECTION_PATHS],
        .locks = start[SECTION_LOCKS],
        .lock_count = items[SECTION_LOCKS],
        .names = start[SECTION_NAMES],
    };
    return items[SECTION_PROCESS] == 1 && items[SECTION_NAMES] == CAPTURE_NAMES;
}

static bool process_is_sound(const struct capture_process *process)
{
    const struct capture_allocator *allocator = &process->allocator;
    return process->pid && process->ending <= ENDING_EXEC && process->depth &&
           process->command_bytes <= sizeof process->command &&
           (!process->command_bytes || !process->command[process->command_bytes - 1]) &&
           IS_ENDED(process->host) && IS_ENDED(process->remarks) && IS_ENDED(allocator->name) &&
           IS_ENDED(allocator->version) && IS_ENDED(allocator->note) &&
           allocator->coverage <= COVERAGE_FULL && allocator->class_slack < 16;
}

static bool names_are_sound(const struct capture *capture)
{
    for (size_t i = 0; i < capture->module_count; i++) {
        const struct capture_module *module = &capture->modules[i];
        if (module->build_id_bytes > CAPTURE_BUILD_ID_MAX || module->path >= capture->path_bytes ||
            !memchr(&capture->paths[module->path], 0, capture->path_bytes - module->path))
            return false;
    }
    for (size_t i = 0; i < capture->lock_count; i++)
        if (!IS_ENDED(capture->locks[i].name))
            return false;
    for (size_t i = 0; i < CAPTURE_NAMES; i++)
        if (!IS_ENDED(capture->names[i].text))
            return false;
    return true;
}

static bool tally_is_sound(const struct capture *capture, const struct capture_tally *tally)
{
    if ((tally->role != ROLE_WAITER && tally->role != ROLE_HOLDER) ||
        tally->operation >= OP_COUNT || tally->size_class >= SIZE_CLASSES)
        return false;
    if (!tally->stack)
        return true;

    size_t first_frame = (size_t)tally->stack + STACK_HEADER_WORDS;
    if (first_frame > capture->stack_word_count)
        return false;
    const struct capture_stack *stack = capture_stack_of(capture, tally);
    if (stack->depth > CAPTURE_DEPTH_MAX || stack->depth > capture->stack_word_count - first_frame)
        return false;
    for (unsigned i = 0; i < stack->depth; i++)
        if (frame_module(stack->frames[i]) >= capture->module_count)
            return false;
    return stack->hash == stack_hash(stack->frames, stack->depth, stack->flags);
}

const char *capture_open(struct capture *capture, const void *bytes, size_t size)
{
    const char *problem = check_header(bytes, size);
    if (problem)
        return problem;
    if (!find_sections(capture, bytes, size))
        return "is a corrupt capture: its list of sections is damaged";
    if (!process_is_sound(capture->process))
        return "is a corrupt capture: its description of the process is damaged";
    if (!names_are_sound(capture))
        return "is a corrupt capture: the name of a module, lock or thread is damaged";
    for (size_t i = 0; i < capture->tally_count; i++)
        if (capture->tallies[i].sums[SUM_EVENTS] && !tally_is_sound(capture, &capture->tallies[i]))
            return "is a corrupt capture: a stack is damaged";
    return NULL;
}

const struct capture_stack *capture_stack_of(const struct capture *capture,
                                             const struct capture_tally *tally)
{
    return tally->stack ? (const struct capture_stack *)&capture->stack_words[tally->stack] : NULL;
}

const char *operation_name(enum operation operation)
{
    static const char *const names[OP_COUNT] = {
        [OP_MALLOC] = "malloc",
        [OP_CALLOC] = "calloc",
        [OP_POSIX_MEMALIGN] = "posix_memalign",
        [OP_ALIGNED_ALLOC] = "aligned_alloc",
        [OP_MEMALIGN] = "memalign",
        [OP_VALLOC] = "valloc",
        [OP_PVALLOC] = "pvalloc",
        [OP_NEW] = "new",
        [OP_MALLOCX] = "mallocx",
        [OP_REALLOC] = "realloc",
        [OP_REALLOCARRAY] = "reallocarray",
        [OP_RALLOCX] = "rallocx",
        [OP_XALLOCX] = "xallocx",
        [OP_FREE] = "free",
        [OP_DELETE] = "delete",
        [OP_DALLOCX] = "dallocx",
        [OP_SDALLOCX] = "sdallocx",
        [OP_MALLOC_TRIM] = "malloc_trim",
        [OP_MALLINFO] = "mallinfo",
        [OP_MALLINFO2] = "mallinfo2",
        [OP_MALLOC_STATS] = "malloc_stats",
        [OP_MALLOC_INFO] = "malloc_info",
        [OP_MALLOPT] = "mallopt",
        [OP_MALLCTL] = "mallctl",
        [OP_MALLOC_STATS_PRINT] = "malloc_stats_print",
    };
    return names[operation];
}
