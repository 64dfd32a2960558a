#include "preload/probes/asking.h"

#include "preload/libc/glibc.h"
#include "preload/probes/probe.h"
#include "preload/state/session.h"
#include "preload/unwind/modules.h"

static bool is_there(const struct allocator *allocator)
{
    return module_is_permanent(allocator->object.map) || allocator_is_loaded(allocator);
}

static bool has_unread_settings(const struct allocator *allocator)
{
    return allocator->probe && allocator->probe->read_settings && !allocator->has_settings &&
           !allocator->is_unloaded;
}

/* A call may leave the thread a destructor in the allocator's library. If that can be unloaded,
 * only the main thread may call, and only if the library's constructors have left it one anyway. */
static bool needs_query(const struct allocator *allocator)
{
    return allocator->probe && allocator->probe->query && !allocator->is_queried &&
           !allocator->is_unloaded &&
           ((allocator->was_loaded_by_main_thread && libc_is_main_thread()) ||
            module_is_permanent(allocator->object.map));
}

static bool is_true_of_any(bool (*predicate)(const struct allocator *))
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++)
        if (predicate(&allocators[i]))
            return true;
    return false;
}

bool asking_has_unread_settings(void)
{
    return is_true_of_any(has_unread_settings);
}

bool asking_needs_query(void)
{
    return is_true_of_any(needs_query);
}

void asking_read_settings(void)
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++) {
        struct allocator *each = &allocators[i];
        if (has_unread_settings(each) && is_there(each) &&
            (each->has_settings = each->probe->read_settings(each)))
            session_describe();
    }
}

void asking_query(const void *routine)
{
    for (unsigned i = 0; session.collector && i < allocator_count; i++) {
        struct allocator *each = &allocators[i];
        if (needs_query(each) && is_there(each) &&
            (each->is_queried = each->probe->query(each, routine)))
            session_describe();
    }
}
