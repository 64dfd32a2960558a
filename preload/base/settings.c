/* Reads the HEAPJAM_ variables. */
#include "preload/base/settings.h"

#include <string.h>

#include "preload/base/invocation.h"

struct settings settings;

/* At most one of the pointers is set. With none, the variable is read elsewhere. */
struct setting {
    const char *name, *allowed;
    uint64_t *number, max;
    int *choice;
    const char *const *choices; /* ended by NULL; NULL for the formats */
    bool *flag;
    char *pattern;
    bool is_internal; /* heapjam sets it, so messages don't offer it */
};

static const struct setting known[] = {
    {VARIABLE_TOP, "a whole number from 1 to 1000000", .number = &settings.top, .max = TOP_MAX},
    {VARIABLE_LOG, "off, /dev/stderr, or a file's path whose only patterns are " PATTERN_FORMS,
     .pattern = settings.log},
    {VARIABLE_FORMAT, "one of " FORMAT_NAMES, .choice = &settings.format},
    {VARIABLE_SORT, "count or wait", .choice = &settings.sort, .choices = sort_names},
    {VARIABLE_DEPTH, "a whole number from 1 to 256", .number = &settings.depth, .max = DEPTH_MAX},
    {VARIABLE_UNWIND, "auto or fp", .choice = &settings.unwind, .choices = unwind_names},
    {VARIABLE_CAPTURE, "a file's path whose only patterns are " PATTERN_FORMS,
     .pattern = settings.capture},
    {VARIABLE_QUIET, "0 or 1", .flag = &settings.quiet},
    {VARIABLE_SIGNALS, "0 or 1", .flag = &settings.signals},
    {VARIABLE_SAMPLES, "0 or 1", .flag = &settings.samples},
    {VARIABLE_EXACT, "0 or 1", .flag = &settings.exact},
    {VARIABLE_ARGUMENTS, "0 or 1", .flag = &settings.arguments},
    {VARIABLE_SECCOMP, .is_internal = true},
    {VARIABLE_RUN_FOLDER, "the path that heapjam gave it", .pattern = settings.run_folder,
     .is_internal = true},
    {VARIABLE_RUN, "the number that heapjam gave it", .number = &settings.run, .max = INT64_MAX,
     .is_internal = true},
};

/* Returns the value's index in a list that ends with NULL, or -1. */
static int choice_of(const char *value, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    return -1;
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

static bool store_pattern(char setting[PATH_MAX], const char *value)
{
    if (path_is_off(value))
        value = "";
    if (strlen(value) >= PATH_MAX || !pattern_is_valid(value, PATTERN_LETTERS) ||
        names_descriptor(value))
        return false;
    memcpy(setting, value, strlen(value) + 1);
    settings.log_is_set |= setting == settings.log;
    return true;
}

/* Takes a value in lower case, without white space. Returns false for a bad one. */
static bool store_word(const struct setting *setting, const char *word)
{
    if (setting->number) {
        uint64_t number = text_read_number(&word, 10);
        if (*word || number < 1 || number > setting->max)
            return false;
        *setting->number = number;
    } else if (setting->choice) {
        int choice = setting->choices ? choice_of(word, setting->choices) : format_index(word);
        if (choice < 0)
            return false;
        *setting->choice = choice;
    } else if (setting->flag) {
        if (strcmp(word, "0") != 0 && strcmp(word, "1") != 0)
            return false;
        *setting->flag = *word == '1';
    }
    return true;
}

static void apply(const struct setting *setting, const char *value)
{
    char word[64];
    struct text normalised = TEXT_IN(word);

    text_add_normalised(&normalised, value);
    if (!*word ||
        (setting->pattern ? store_pattern(setting->pattern, value) : store_word(setting, word)))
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
    settings.signals = settings.samples = true;
    memcpy(settings.log, DEFAULT_LOG, sizeof DEFAULT_LOG);
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) == 0)
            read_entry(*entry);
    if (settings.format < 0)
        settings.format = format_of_path(settings.log, NULL);
    /* A program under `heapjam run` may send its own children's captures elsewhere. */
    if (strncmp(settings.capture, settings.run_folder, strlen(settings.run_folder)) != 0)
        settings.run_folder[0] = '\0';
}
