#include "report/symbols/allocator_frames.h"

#include <string.h>

#include "report/symbols/names.h"

enum {
    THREAD_START_FRAMES = 2 /* libc's start_thread() and clone() */
};

static const char *without(const char *prefix, const char *name)
{
    return prefix && strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

const char *entry_operation(const char *symbol, const char *prefix)
{
    if (!symbol)
        return NULL;
    if (g_str_has_prefix(symbol, "_Znw") || g_str_has_prefix(symbol, "_Zna"))
        return intern_string(operation_name(OP_NEW));
    if (g_str_has_prefix(symbol, "_Zdl") || g_str_has_prefix(symbol, "_Zda"))
        return intern_string(operation_name(OP_DELETE));

    const char *name = without(prefix, without("__libc_", without("__builtin_", symbol)));
    for (unsigned operation = OP_NONE + 1; operation < OP_COUNT; operation++)
        if (operation != OP_NEW && operation != OP_DELETE &&
            strcmp(name, operation_name(operation)) == 0)
            return intern_string(name);
    return NULL;
}

const char *allocator_prefix(struct modules *modules)
{
    const struct capture *capture = modules->capture;

    for (size_t i = 1; i < capture->module_count; i++) {
        unsigned flags = capture->modules[i].flags;
        if (!(flags & MODULE_PROGRAM) || !(flags & MODULE_ALLOCATOR))
            continue;
        struct image *image = modules_image(modules, i);
        image_read(image);
        const char *name = symtab_ending_in(image->symtab, JEMALLOC_VARIABLE);
        if (name)
            return intern_printf("%.*s", (int)(strlen(name) - strlen(JEMALLOC_VARIABLE)), name);
    }
    return NULL;
}

/* Functions that can be the allocator's outermost frame, because an entry point jumps to them or
 * because libc calls them. An empty operation leaves the question open. */
static const struct {
    const char *name, *operation;
} internals[] = {
    {"malloc_default", "malloc"},
    {"free_default", "free"},
    {"sdallocx_default", "sdallocx"},
    {"malloc_with_usize", "malloc"}, /* these four are Redis's */
    {"calloc_with_usize", "calloc"},
    {"realloc_with_usize", "realloc"},
    {"free_with_usize", "free"},
    {"do_rallocx", "realloc"},
    {"background_thread_entry", "background"},
    {"tsd_cleanup", "thread exit"},
    {"tsd_cleanup_wrapper", "thread exit"},
    {"jemalloc_prefork", "fork"},
    {"_int_malloc", "malloc"},
    {"_int_free", "free"},
    {"_int_realloc", "realloc"},
    {"_mid_memalign", "memalign"},
    {"__malloc_fork_lock_parent", "fork"},
    {"__malloc_arena_thread_freeres", "thread exit"},
    {"__libc_thread_freeres", "thread exit"},
};

/* jemalloc puts "je_", after any namespace of the build's choice, before its private functions. */
static const char *private_name(const char *name, const char *prefix)
{
    const char *const namespaces[] = {NULL, "_rjem_", prefix};
    for (size_t i = 0; i < G_N_ELEMENTS(namespaces); i++) {
        const char *rest = without(namespaces[i], name);
        if (without("je_", rest) != rest)
            return without("je_", rest);
    }
    return NULL;
}

/* NULL unless the name shows that the function is the allocator's; else its operation, or "". */
static const char *internal_operation(const char *name, const char *prefix)
{
    const char *private = private_name(name, prefix);

    for (size_t i = 0; i < G_N_ELEMENTS(internals); i++)
        if (strcmp(private ? private : name, internals[i].name) == 0)
            return internals[i].operation;
    if (strstr(name, "fallback_impl<") || strstr(name, "fallbackNewImpl<"))
        return operation_name(OP_NEW);
    return private || g_str_has_suffix(name, "malloc_mutex_lock_slow") ? "" : NULL;
}

static bool is_fork(const struct site *site)
{
    return site->symbol && strcmp(without("__libc_", without("__GI_", site->symbol)), "fork") == 0;
}

/* For a stack whose allocator frames don't name the operation: libc's frames after them may. */
static const char *operation_of_callers(struct modules *modules, const struct capture_stack *stack,
                                        unsigned first, bool allocator_is_libc)
{
    unsigned libc_frames = 0;

    for (unsigned i = first; i < stack->depth; i++) {
        unsigned flags = modules_flags(modules, stack->frames[i]);
        if (flags & MODULE_HEAPJAM)
            continue;
        if (!(flags & MODULE_LIBC))
            return "internal";
        if (is_fork(modules_site(modules, stack->frames[i])))
            return "fork";
        libc_frames++;
    }
    if (stack->flags & STACK_TRUNCATED || !libc_frames)
        return "internal";
    /* A thread's own function is either the allocator's, or has returned. */
    return allocator_is_libc || libc_frames > THREAD_START_FRAMES ? "thread exit" : "background";
}

/* NULL unless the frame is the allocator's; else its operation, or "". */
static const char *frame_operation(const struct frame *frame, const char *prefix)
{
    if (!frame->symbol)
        return NULL;
    const char *name = name_of_symbol(frame->symbol);
    const char *operation = entry_operation(*frame->symbol == '_' ? frame->symbol : name, prefix);
    if (!operation)
        operation = internal_operation(name, prefix);
    if (!operation && frame->file &&
        (strstr(frame->file, "/jemalloc/internal/") ||
         g_str_has_suffix(frame->file, "/src/jemalloc.c")))
        return "";
    return operation;
}

/* Looks through frames `first` to `end` for the outermost that is the allocator's by name. Those
 * before it are the allocator's whatever they are called. Link-time optimisation can inline even
 * an entry point into its caller. */
static struct entry entry_by_name(struct modules *modules, const struct capture_stack *stack,
                                  unsigned first, unsigned end, const char *prefix)
{
    struct entry entry = {.caller = first, .operation = ""};

    for (unsigned i = first; i < end; i++) {
        const GPtrArray *frames = modules_site(modules, stack->frames[i])->frames;
        for (unsigned j = 0; j < frames->len; j++) {
            const char *operation = frame_operation(frames->pdata[j], prefix);
            if (!operation)
                continue;
            entry.caller = j + 1 < frames->len ? i : i + 1;
            entry.inlined = (j + 1) % frames->len;
            entry.operation = *operation ? operation : entry.operation;
        }
    }
    return entry;
}

/* A stripped libc names only its entry points, and a thread's first frames not at all. */
static unsigned skip_unnamed(struct modules *modules, const struct capture_stack *stack,
                             unsigned first, unsigned end)
{
    unsigned kept = end == stack->depth ? THREAD_START_FRAMES : 0;
    while (first + kept < end && !modules_site(modules, stack->frames[first])->symbol)
        first++;
    return first;
}

struct entry allocator_find_entry(struct modules *modules, const struct capture_stack *stack,
                                  const char *prefix)
{
    unsigned first = 0;
    while (first < stack->depth && modules_flags(modules, stack->frames[first]) & MODULE_HEAPJAM)
        first++;
    unsigned end = first;
    while (end < stack->depth &&
           frame_module(stack->frames[end]) == frame_module(stack->frames[first]))
        end++;

    unsigned flags = first < end ? modules_flags(modules, stack->frames[first]) : 0;
    struct entry entry = entry_by_name(modules, stack, first, end, prefix);
    if (flags & MODULE_LIBC && entry.caller == first && !entry.inlined)
        entry.caller = skip_unnamed(modules, stack, first, end);
    else if (flags & MODULE_ALLOCATOR && !(flags & (MODULE_LIBC | MODULE_PROGRAM)))
        entry = (struct entry){.caller = end, .operation = entry.operation};

    const char *around = operation_of_callers(modules, stack, entry.caller, flags & MODULE_LIBC);
    bool named = *entry.operation && !(flags & MODULE_LIBC && strcmp(around, "thread exit") == 0);
    entry.operation = intern_string(named ? entry.operation : around);
    return entry;
}
