/* Sees the program create and destroy jemalloc's arenas.
 *
 * Every mallctl() ends at a handler in jemalloc's tree of names, so the handlers are replaced.
 * The wrappers of mallctl() would miss a host that took the function's address before heapjam
 * started, and would have to know every way to spell a name as numbers. */
#include "preload/release_stack/release_stack.h"

#include <string.h>
#include <sys/mman.h>

#include "collector/common/text.h"
#include "preload/base/memory.h"
#include "preload/probes/jemalloc/jemalloc.h"
#include "preload/probes/probes.h"
#include "preload/state/state.h"

typedef int handler(void *thread, const size_t *mib, size_t length, void *old, size_t *old_size,
                    void *new, size_t new_size);

/* A named node of the tree, in jemalloc 5. */
struct node {
    uintptr_t is_named; /* a bool, and its padding */
    const char *name;
    size_t child_count;
    struct node *children;
    handler *handler;
};

static void (*notify)(void);
static handler *plain_create, *plain_create_ext, *plain_extent_hooks;

#define DEFINE_HANDLER(name, condition)                                                            \
    static int watching_##name(void *thread, const size_t *mib, size_t length, void *old,          \
                               size_t *old_size, void *new, size_t new_size)                       \
    {                                                                                              \
        if (condition)                                                                             \
            notify();                                                                              \
        return plain_##name(thread, mib, length, old, old_size, new, new_size);                    \
    }

DEFINE_HANDLER(create, true)
DEFINE_HANDLER(create_ext, true)
DEFINE_HANDLER(extent_hooks, new != NULL)

static const struct watched {
    const char *parent, *name; /* the N of "arena.N" has an empty name */
    handler *watching, **plain;
    bool is_optional;
} watched[] = {
    {"arenas", "create", watching_create, &plain_create, false},
    {"experimental", "arenas_create_ext", watching_create_ext, &plain_create_ext, true},
    {"", "extent_hooks", watching_extent_hooks, &plain_extent_hooks, false},
};

static bool has_name(const struct node *node, const char *name)
{
    if (node->is_named != 1)
        return false;
    /* Any word may look like a node, so the name has to lie in a readable part of the library. */
    uintptr_t start = (uintptr_t)node->name;
    size_t bytes = strlen(name) + 1;
    const ElfW(Phdr) *segment =
        start ? object_segment(&allocators[0].object, PT_LOAD, start) : NULL;
    return segment && segment->p_flags & PF_R &&
           range_has(object_segment_range(&allocators[0].object, segment), start + bytes - 1) &&
           memcmp(node->name, name, bytes) == 0;
}

static bool holds_node(struct range data, const struct node *node)
{
    return range_has(data, (uintptr_t)node) && range_has(data, (uintptr_t)(node + 1) - 1);
}

static struct node *find_node(struct range data, const struct watched *wanted)
{
    for (uintptr_t at = data.start; at + sizeof(struct node) <= data.end; at += sizeof at) {
        const struct node *parent = (const struct node *)at;
        if (!has_name(parent, wanted->parent))
            continue;
        struct node *child = parent->children;
        for (size_t i = 0; i < parent->child_count && holds_node(data, child); i++, child++)
            if (has_name(child, wanted->name) && !child->child_count &&
                range_has(allocators[0].object.extent, (uintptr_t)child->handler))
                return child;
    }
    return NULL;
}

static bool replace_handler(struct range data, struct node *node, const struct watched *entry)
{
    uintptr_t page = page_start((uintptr_t)&node->handler);
    /* The loader leaves a last, partial page writable. */
    bool is_read_only = page + page_bytes() <= data.end;

    if (is_read_only && SYSCALL(mprotect, page, page_bytes(), PROT_READ | PROT_WRITE) != 0)
        return false;
    *entry->plain = node->handler;
    /* Release pairs with jemalloc's load of the handler, in any thread that a constructor began. */
    __atomic_store_n(&node->handler, entry->watching, __ATOMIC_RELEASE);
    if (is_read_only)
        SYSCALL(mprotect, page, page_bytes(), PROT_READ);
    return true;
}

static bool replace_handlers(void)
{
    const ElfW(Phdr) *relro = object_segment(&allocators[0].object, PT_GNU_RELRO, 0);
    if (!relro)
        return false;

    struct range data = object_segment_range(&allocators[0].object, relro);
    data.start += -data.start % alignof(struct node);
    for (const struct watched *entry = watched; entry < watched + LENGTH(watched); entry++) {
        struct node *node = find_node(data, entry);
        if (node ? !replace_handler(data, node, entry) : !entry->is_optional)
            return false;
    }
    return true;
}

static bool has_own_hooks(unsigned arena)
{
    char name[48];
    struct text text = TEXT_IN(name);
    uintptr_t hooks = 0;

    text_add(&text, "arena.%u.extent_hooks", arena);
    return JEMALLOC_READ(name, hooks) && !range_has(allocators[0].object.extent, hooks);
}

static bool host_has_control(void)
{
    unsigned automatic = 0, all = 0;
    size_t oversize_threshold = 0;

    if (!JEMALLOC_READ("opt.narenas", automatic) || !JEMALLOC_READ("arenas.narenas", all))
        return true;
    /* jemalloc keeps one more for oversized blocks. A destroyed arena still counts in `all`. */
    JEMALLOC_READ("opt.oversize_threshold", oversize_threshold);
    if (all > automatic + (oversize_threshold != 0))
        return true;
    for (unsigned arena = 0; arena < all; arena++)
        if (has_own_hooks(arena))
            return true;
    return false;
}

bool jemalloc_watch_arenas(void (*on_control)(void))
{
    const char *version = "";

    notify = on_control;
    jemalloc_control_start(entry_points.mallctl);
    JEMALLOC_READ("version", version);
    /* The handlers come first, so that nothing falls between them and the look at the past. */
    bool is_watched = strncmp(version, "5.", strlen("5.")) == 0 && replace_handlers();
    if (is_watched && host_has_control())
        on_control();
    jemalloc_control_end();
    return is_watched;
}
