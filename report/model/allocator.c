#include "report/model/allocator.h"

#include <string.h>

#include "report/model/intern.h"

#define UNKNOWN_NAME "unknown"
#define NAME_SEPARATOR "+"

struct allocator allocator_unknown(void)
{
    return (struct allocator){.name = intern_string(UNKNOWN_NAME)};
}

bool allocator_is_unknown(const struct allocator *allocator)
{
    return allocator->name == allocator_unknown().name;
}

bool allocator_names_include(const char *names, const char *name)
{
    g_auto(GStrv) list = g_strsplit(names, NAME_SEPARATOR, -1);
    return g_strv_contains((const char *const *)list, name);
}

static const char *join_names(const char *names, const char *more)
{
    g_auto(GStrv) list = g_strsplit(names, NAME_SEPARATOR, -1);
    g_auto(GStrv) additions = g_strsplit(more, NAME_SEPARATOR, -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) joined = g_string_new(names);

    for (char **name = list; *name; name++)
        g_hash_table_add(seen, *name);
    for (char **name = additions; *name; name++)
        if (g_hash_table_add(seen, *name))
            g_string_append_printf(joined, NAME_SEPARATOR "%s", *name);
    return intern_string(joined->str);
}

/* Either may be several notes that were joined earlier, and none is to be repeated. */
static const char *join_notes(const char *first, const char *second)
{
    if (!first || !second)
        return first ? first : second;
    if (strstr(first, second))
        return first;
    return strstr(second, first) ? second : intern_printf("%s %s", first, second);
}

void allocator_merge(struct allocator *into, const struct allocator *from)
{
    bool same = into->name == from->name;

    *into = (struct allocator){
        .name = join_names(into->name, from->name),
        .version = same && into->version == from->version ? from->version : NULL,
        .prefix = into->prefix == from->prefix ? from->prefix : NULL,
        .note = join_notes(into->note, from->note),
        .coverage = into->coverage == from->coverage ? from->coverage : COVERAGE_PARTIAL,
        .arena_limit = into->arena_limit == from->arena_limit ? from->arena_limit : 0,
        .arena_default = into->arena_default == from->arena_default ? from->arena_default : 0,
        .thread_cache_max =
            into->thread_cache_max == from->thread_cache_max ? from->thread_cache_max : 0,
    };
}
