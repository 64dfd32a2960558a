/* What is known of an allocator's trouble, and the settings that may cure it. */
#include "report/allocators/allocators.h"

#include "report/display/display.h"

enum {
    ARENAS_MAX = 1024
};

unsigned symptoms_arenas_wanted(const struct symptoms *symptoms)
{
    const struct allocator *allocator = &symptoms->allocator;
    unsigned arenas = MIN(MAX(allocator->arena_default, symptoms->threads), ARENAS_MAX);
    bool shared = allocator->arena_limit && symptoms->threads > allocator->arena_limit;
    return shared && arenas > allocator->arena_limit ? arenas : 0;
}

uint64_t returned_bytes_per_call(const struct stack *calls)
{
    return calls->returned_bytes / MAX(calls->count, 1);
}

struct remedy remedy_new(const char *name, const char *environment)
{
    return (struct remedy){.name = name, .settings = g_new0(char *, 1), .environment = environment};
}

void remedy_clear(struct remedy *remedy)
{
    g_clear_pointer(&remedy->settings, g_strfreev);
}

struct remedy *remedy_add(GArray *remedies, const struct symptoms *symptoms, const char *name)
{
    struct remedy remedy = remedy_new(name, symptoms->environment);
    g_array_append_val(remedies, remedy);
    return &g_array_index(remedies, struct remedy, remedies->len - 1);
}

const char *lines_value(const char *lines, const char *variable)
{
    g_auto(GStrv) list = g_strsplit(lines, "\n", -1);
    return intern_or_empty(g_environ_getenv(list, variable));
}

void remedy_set(struct remedy *remedy, const char *variable, const char *value)
{
    remedy->settings = g_environ_setenv(remedy->settings, variable, value, TRUE);
}

const char *remedy_value(const struct remedy *remedy, const char *variable)
{
    const char *value = g_environ_getenv(remedy->settings, variable);
    if (!value)
        value =
            remedy->environment ? lines_value(remedy->environment, variable) : g_getenv(variable);
    return value ? value : "";
}

void remedy_set_in_list(struct remedy *remedy, const char *variable, const char *separator,
                        const char *item)
{
    g_auto(GStrv) items = g_strsplit(remedy_value(remedy, variable), separator, -1);
    g_autoptr(GString) list = g_string_new(NULL);
    for (char **old = items; *old; old++) {
        if (**old && strncmp(*old, item, strcspn(item, "=:") + 1) != 0)
            g_string_append_printf(list, "%s%s", *old, separator);
    }
    remedy_set(remedy, variable, g_string_append(list, item)->str);
}

void remedy_try(struct remedy *remedy, const char *rest, const char *memory)
{
    remedy->advice = intern_printf("Try %s%s", words_variables(remedy_lines(remedy)), rest);
    remedy->memory = intern_string(memory);
}

const char *remedy_lines(const struct remedy *remedy)
{
    g_autoptr(GString) lines = g_string_new(NULL);

    for (char **setting = remedy->settings; *setting; setting++)
        g_string_append_printf(lines, "%s\n", *setting);
    return intern_string(lines->str);
}
