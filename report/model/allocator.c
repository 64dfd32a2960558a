/* What a report knows of the traced processes' allocators. */
#include "report/model/model.h"

#include <string.h>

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

int64_t allocator_setting(const struct allocator *allocator, const char *key, int64_t fallback)
{
    g_auto(GStrv) items = g_strsplit(allocator->settings ? allocator->settings : "", ",", -1);
    int64_t setting = fallback;

    for (char **item = items; *item; item++) {
        if (!g_str_has_prefix(*item, key) || (*item)[strlen(key)] != ':')
            continue;
        const char *value = *item + strlen(key) + 1;
        setting = strcmp(value, "true") == 0 ? 1 : g_ascii_strtoll(value, NULL, 0);
    }
    return setting;
}

const char *allocator_join_names(const char *names, const char *more)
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

void allocator_merge_coverage(struct allocator *into, const struct allocator *from)
{
    into->note = join_notes(into->note, from->note);
    into->coverage = into->coverage == from->coverage ? from->coverage : COVERAGE_PARTIAL;
}

void allocator_merge(struct allocator *into, const struct allocator *from)
{
    allocator_merge_coverage(into, from);
    fields_add(allocator_fields, into, from);
    if (into->name != from->name)
        into->version = NULL;
    into->name = allocator_join_names(into->name, from->name);
}
