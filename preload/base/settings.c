#include "preload/base/settings.h"

#include <string.h>

#include "collector/common/text.h"
#include "collector/common/variables.h"
#include "preload/base/invocation.h"

struct settings settings;

struct setting {
    const char *name;
    bool (*set)(const char *value); /* gets a path as it is, and other values normalised */
    const char *allowed;
    bool is_path;
    bool is_internal; /* heapjam sets it, so messages don't offer it */
};

static bool set_number(uint64_t *setting, const char *value, uint64_t max)
{
    uint64_t number = text_read_number(&value, 10);
    if (*value || number < 1 || number > max)
        return false;
    *setting = number;
    return true;
}

/* Returns the value's index in a list that ends with NULL, or -1. */
static int choice_of(const char *value, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    return -1;
}

static bool set_choice(int *setting, int choice)
{
    if (choice >= 0)
        *setting = choice;
    return choice >= 0;
}

static bool set_switch(bool *setting, const char *value)
{
    int choice = choice_of(value, (const char *[]){"0", "1", NULL});
    if (choice >= 0)
        *setting = choice;
    return choice >= 0;
}

/* heapjam never writes to a descriptor of the host's, other than stderr. */
static bool names_descriptor(const char *path)
{
    static const char *const starts[] = {"/dev/stdout", "/dev/stdin", "/dev/fd/", "/proc/self/fd/"};

    for (size_t i = 0; i < LENGTH(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool set_pattern(char setting[PATH_MAX], const char *value)
{
    if (path_is_off(value))
        value = "";
    if (strlen(value) >= PATH_MAX || !pattern_is_valid(value) || names_descriptor(value))
        return false;
    memcpy(setting, value, strlen(value) + 1);
    return true;
}

static bool set_top(const char *value)
{
    return set_number(&settings.top, value, TOP_MAX);
}

static bool set_depth(const char *value)
{
    return set_number(&settings.depth, value, DEPTH_MAX);
}

static bool set_run(const char *value)
{
    return set_number(&settings.run, value, INT64_MAX);
}

static bool set_log(const char *value)
{
    settings.log_is_set = set_pattern(settings.log, value);
    return settings.log_is_set;
}

static bool set_capture(const char *value)
{
    return set_pattern(settings.capture, value);
}

static bool set_format(const char *value)
{
    return set_choice(&settings.format, format_index(value));
}

static bool set_sort(const char *value)
{
    return set_choice(&settings.sort, choice_of(value, sort_names));
}

static bool set_unwind(const char *value)
{
    return set_choice(&settings.unwind, choice_of(value, unwind_names));
}

static bool set_quiet(const char *value)
{
    return set_switch(&settings.quiet, value);
}

static bool set_signals(const char *value)
{
    return set_switch(&settings.signals, value);
}

static bool set_exact(const char *value)
{
    return set_switch(&settings.exact, value);
}

static bool set_arguments(const char *value)
{
    return set_switch(&settings.arguments, value);
}

/* For one that is read earlier. */
static bool set_nothing(const char *value)
{
    (void)value;
    return true;
}

static bool set_run_folder(const char *value)
{
    return set_pattern(settings.run_folder, value);
}

static const struct setting known[] = {
    {VARIABLE_TOP, set_top, .allowed = "a whole number from 1 to 1000000"},
    {VARIABLE_LOG, set_log, .is_path = true,
     .allowed = "off, /dev/stderr, or a file's path whose only patterns are " PATTERN_FORMS},
    {VARIABLE_FORMAT, set_format, .allowed = "one of " FORMAT_NAMES},
    {VARIABLE_SORT, set_sort, .allowed = "count or wait"},
    {VARIABLE_DEPTH, set_depth, .allowed = "a whole number from 1 to 256"},
    {VARIABLE_UNWIND, set_unwind, .allowed = "auto or fp"},
    {VARIABLE_CAPTURE, set_capture, .is_path = true,
     .allowed = "a file's path whose only patterns are " PATTERN_FORMS},
    {VARIABLE_QUIET, set_quiet, .allowed = "0 or 1"},
    {VARIABLE_SIGNALS, set_signals, .allowed = "0 or 1"},
    {VARIABLE_EXACT, set_exact, .allowed = "0 or 1"},
    {VARIABLE_ARGUMENTS, set_arguments, .allowed = "0 or 1"},
    {VARIABLE_SECCOMP, set_nothing, .is_internal = true},
    {VARIABLE_RUN_FOLDER, set_run_folder, .is_path = true, .is_internal = true,
     .allowed = "the path that heapjam gave it"},
    {VARIABLE_RUN, set_run, .is_internal = true, .allowed = "the number that heapjam gave it"},
};

static void apply(const struct setting *setting, const char *value)
{
    char word[64];
    struct text normalised = TEXT_IN(word);

    text_add_normalised(&normalised, value);
    if (!*word || setting->set(setting->is_path ? value : word))
        return;
    struct text shown = TEXT_IN(word);
    text_add(&shown, "%s", value);
    warn("%s=%s%s is not valid, so the default is used; it must be %s", setting->name, word,
         shown.cut ? "..." : "", setting->allowed);
}

static void warn_unknown(const char *entry, size_t name_length)
{
    char name[64], names[256];
    struct text text = TEXT_IN(name);

    text_add_bytes(&text, entry, name_length);
    text = TEXT_IN(names);
    for (size_t i = 0; i < LENGTH(known); i++)
        if (!known[i].is_internal)
            text_add(&text, "%s%s", i ? ", " : "", known[i].name);
    warn("%s is not a setting, and is ignored; the settings are %s", name, names);
}

static void read_entry(const char *entry)
{
    size_t length = strcspn(entry, "=");

    if (!entry[length] || !entry[length + 1])
        return;
    for (size_t i = 0; i < LENGTH(known); i++) {
        if (strlen(known[i].name) == length && memcmp(known[i].name, entry, length) == 0) {
            apply(&known[i], entry + length + 1);
            return;
        }
    }
    warn_unknown(entry, length);
}

void settings_read(char **environment)
{
    settings.depth = DEPTH_DEFAULT;
    settings.format = -1;
    settings.signals = true;
    set_pattern(settings.log, DEFAULT_LOG);
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) == 0)
            read_entry(*entry);
    if (settings.format < 0)
        settings.format = format_of_path(settings.log, NULL);
    /* A program under `heapjam run` may send its own children's captures elsewhere. */
    if (strncmp(settings.capture, settings.run_folder, strlen(settings.run_folder)) != 0)
        settings.run_folder[0] = '\0';
}
