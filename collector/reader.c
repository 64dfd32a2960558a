#include "collector/reader.h"

#include <string.h>

#include "collector/internal.h"
#include "collector/layout.h"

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
           IS_TERMINATED(process->environment);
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
