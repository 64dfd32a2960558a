/* Finds where the allocator's frames end and its caller's begin, in a stack that was walked from
 * inside the allocator. */
#include "report/symbols/internal.h"

#include <string.h>

#include "report/allocators/allocators.h"

enum {
    THREAD_START_FRAMES = 2 /* libc's start_thread() and clone() */
};

static const char *without_alias_prefix(const char *symbol)
{
    for (size_t i = 0; known_allocators[i]; i++)
        symbol = without_prefix(known_allocators[i]->alias_prefix, symbol);
    return symbol;
}

unsigned entry_point_operation(const char *symbol, const char *prefix)
{
    if (!symbol)
        return OP_NONE;
    if (g_str_has_prefix(symbol, "_Znw") || g_str_has_prefix(symbol, "_Zna"))
        return OP_NEW;
    if (g_str_has_prefix(symbol, "_Zdl") || g_str_has_prefix(symbol, "_Zda"))
        return OP_DELETE;

    const char *name =
        without_prefix(prefix, without_alias_prefix(without_prefix("__builtin_", symbol)));
    unsigned operation = operation_named(name);
    /* A C function may be called new or delete. */
    return operation == OP_NEW || operation == OP_DELETE ? OP_NONE : operation;
}

bool image_has_allocator(struct image *image, const char **prefix)
{
    image_read(image);
    for (size_t i = 0; known_allocators[i]; i++) {
        const char *marker = known_allocators[i]->marker_symbol;
        const char *name = marker ? symtab_ending_in(image->symtab, marker) : NULL;
        if (!name)
            continue;
        /* jemalloc has this constant too, and it may be all that link-time optimisation left. */
        if (prefix && strcmp(name, "config_malloc_conf") == 0)
            *prefix = NULL;
        else if (prefix)
            *prefix = intern_printf("%.*s", (int)(strlen(name) - strlen(marker)), name);
        return true;
    }
    return false;
}

const char *embedded_allocator_prefix(struct modules *modules)
{
    const struct capture *capture = modules->capture;

    for (size_t i = 1; i < capture->module_count; i++) {
        unsigned flags = capture->modules[i].flags;
        const char *prefix;
        if (flags & MODULE_PROGRAM && flags & MODULE_ALLOCATOR &&
            image_has_allocator(modules_image(modules, i), &prefix))
            return prefix;
    }
    return NULL;
}

static bool is_fork(const struct site *site)
{
    return site->symbol &&
           strcmp(without_prefix("__libc_", without_prefix("__GI_", site->symbol)), "fork") == 0;
}

/* Infers the operation from the libc frames that called the allocator, starting at `first`. */
static unsigned operation_of_callers(struct modules *modules, const struct capture_stack *stack,
                                     unsigned first, bool allocator_is_libc)
{
    unsigned libc_frames = 0;

    for (unsigned i = first; i < stack->depth; i++) {
        unsigned flags = modules_flags(modules, stack->frames[i]);
        if (flags & MODULE_HEAPJAM)
            continue;
        if (!(flags & MODULE_LIBC))
            return OP_INTERNAL;
        if (is_fork(modules_site(modules, stack->frames[i])))
            return OP_FORK;
        libc_frames++;
    }
    if (stack->flags & STACK_TRUNCATED || !libc_frames)
        return OP_INTERNAL;
    /* Only libc's frames are left. So either the thread's start function has returned, or it is the
     * allocator's own, called directly by start_thread(). */
    return allocator_is_libc || libc_frames > THREAD_START_FRAMES ? OP_THREAD_EXIT : OP_BACKGROUND;
}

/* Each image is searched once. */
static struct prefixes prefixes_in(struct image *image, const struct capture_allocator *allocator)
{
    static const char internal[] = "je_malloc_mutex_lock_slow";

    if (!image->has_prefixes) {
        image_has_allocator(image, &image->prefixes.public);
        const char *name = symtab_ending_in(image->symtab, internal);
        if (name)
            image->prefixes.private =
                intern_printf("%.*s", (int)(strlen(name) - strlen(internal)), name);
        image->has_prefixes = true;
    }
    struct prefixes prefixes = image->prefixes;
    prefixes.public = *allocator->prefix ? allocator->prefix : prefixes.public;
    prefixes.private = prefixes.private ? prefixes.private : prefixes.public;
    return prefixes;
}

/* OP_NONE unless the frame is an allocator's. OP_INTERNAL if it does not show the operation. */
static unsigned frame_operation(const struct frame *frame, struct prefixes prefixes)
{
    if (!frame->symbol)
        return OP_NONE;
    const char *name = name_of_symbol(frame->symbol);
    unsigned operation =
        entry_point_operation(*frame->symbol == '_' ? frame->symbol : name, prefixes.public);
    /* Such a prefix may itself start with "je_", as Arrow's does. */
    if (g_str_has_prefix(without_prefix(prefixes.private, name), "je_"))
        name = without_prefix(prefixes.private, name);
    for (size_t i = 0; operation == OP_NONE && known_allocators[i]; i++)
        if (known_allocators[i]->frame_operation)
            operation = known_allocators[i]->frame_operation(name, frame->file, prefixes.private);
    return operation;
}

/* Finds, among frames `first` to `end`, the outermost whose name shows that it is the allocator's.
 * All frames inside that one are the allocator's too. Inlined functions are checked as well,
 * because link-time optimisation can inline even an entry point into its caller. */
static struct allocator_entry entry_by_name(struct modules *modules,
                                            const struct capture_stack *stack, unsigned first,
                                            unsigned end, struct prefixes prefixes)
{
    struct allocator_entry entry = {.caller = first, .operation = OP_INTERNAL};

    for (unsigned i = first; i < end; i++) {
        const GPtrArray *frames = modules_site(modules, stack->frames[i])->frames;
        for (unsigned j = 0; j < frames->len; j++) {
            unsigned operation = frame_operation(frames->pdata[j], prefixes);
            if (operation == OP_NONE)
                continue;
            entry.caller = j + 1 < frames->len ? i : i + 1;
            entry.inlined = (j + 1) % frames->len;
            if (operation != OP_INTERNAL)
                entry.operation = operation;
        }
    }
    return entry;
}

/* In a stripped libc the allocator's internal functions have no names, so skip unnamed frames. The
 * two that start a thread have none either, and are kept. */
static unsigned skip_unnamed(struct modules *modules, const struct capture_stack *stack,
                             unsigned first, unsigned end)
{
    unsigned kept = end == stack->depth ? THREAD_START_FRAMES : 0;
    while (first + kept < end && !modules_site(modules, stack->frames[first])->symbol)
        first++;
    return first;
}

static bool is_in_code(const struct capture_allocator *allocator, uint64_t frame)
{
    return frame_offset(frame) >= allocator->code_start &&
           frame_offset(frame) < allocator->code_end;
}

/* Where the frames from `first` to `end` stop being the allocator's, as far as the capture says. */
static unsigned end_of_own_code(const struct capture_allocator *allocator,
                                const struct capture_stack *stack, unsigned first, unsigned end,
                                unsigned flags)
{
    /* Older captures don't say, and had no allocator inside another library. */
    if (!*allocator->module)
        return flags & MODULE_PROGRAM ? first : end;
    while (end > first && !is_in_code(allocator, stack->frames[end - 1]))
        end--;
    return end;
}

struct allocator_entry allocator_find_entry(struct modules *modules,
                                            const struct capture_stack *stack)
{
    unsigned first = 0;
    while (first < stack->depth && modules_flags(modules, stack->frames[first]) & MODULE_HEAPJAM)
        first++;
    unsigned end = first;
    while (end < stack->depth &&
           frame_module(stack->frames[end]) == frame_module(stack->frames[first]))
        end++;

    unsigned flags = first < end ? modules_flags(modules, stack->frames[first]) : 0;
    bool is_other_allocator = flags & MODULE_ALLOCATOR && !(flags & MODULE_LIBC);
    const struct capture_allocator *allocator =
        &modules->capture->allocators[stack_allocator(stack)];
    struct prefixes prefixes = {0};
    if (is_other_allocator)
        prefixes =
            prefixes_in(modules_image(modules, frame_module(stack->frames[first])), allocator);
    struct allocator_entry entry = entry_by_name(modules, stack, first, end, prefixes);
    if (flags & MODULE_LIBC && entry.caller == first && !entry.inlined) {
        entry.caller = skip_unnamed(modules, stack, first, end);
    } else if (is_other_allocator) {
        unsigned own_end = end_of_own_code(allocator, stack, first, end, flags);
        /* Only the names can show an entry point that was inlined into its caller. */
        if (own_end > entry.caller + (entry.inlined != 0))
            entry = (struct allocator_entry){.caller = own_end, .operation = entry.operation};
    }

    /* libc frees a thread's cache at exit with its ordinary free(). */
    unsigned by_callers = operation_of_callers(modules, stack, entry.caller, flags & MODULE_LIBC);
    if (entry.operation == OP_INTERNAL || (flags & MODULE_LIBC && by_callers == OP_THREAD_EXIT))
        entry.operation = by_callers;
    return entry;
}
