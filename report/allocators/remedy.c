#include "report/allocators/remedy.h"

#include <string.h>

enum {
    ARENAS_MAX = 1024
};

bool symptoms_include(const struct symptoms *symptoms, enum finding_kind finding)
{
    for (unsigned i = 0; i < symptoms->finding_count; i++)
        if (symptoms->findings[i] == finding)
            return true;
    return false;
}

unsigned symptoms_arenas_wanted(const struct symptoms *symptoms)
{
    unsigned arenas = MIN(MAX(symptoms->arena_default, symptoms->threads), ARENAS_MAX);
    bool shared = symptoms_include(symptoms, FINDING_FEW_ARENAS) ||
                  (symptoms->arena_limit && symptoms->threads > symptoms->arena_limit);
    return shared && arenas > symptoms->arena_limit ? arenas : 0;
}

struct remedy *remedy_add(GArray *remedies, const char *name)
{
    struct remedy remedy = {.name = name, .settings = g_new0(char *, 1)};
    g_array_append_val(remedies, remedy);
    return &g_array_index(remedies, struct remedy, remedies->len - 1);
}

void remedy_set(struct remedy *remedy, const char *variable, const char *value)
{
    remedy->settings = g_environ_setenv(remedy->settings, variable, value, TRUE);
}

const char *remedy_value(const struct remedy *remedy, const char *variable)
{
    const char *value = g_environ_getenv(remedy->settings, variable);
    value = value ? value : g_getenv(variable);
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
