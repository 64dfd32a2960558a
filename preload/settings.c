#include "preload/settings.h"

#include <string.h>

#include "preload/launch.h"
#include "preload/output/place.h"
#include "preload/text.h"

#define PREFIX "HEAPJAM_"

enum {
    TOP_MAX = 1000000
};

struct settings settings;

/* Each takes the value as it is for a path, else trimmed and in lower case. */
struct setting {
    const char *name;
    bool (*set)(const char *value);
    const char *allowed;
    bool is_path;
};

static const struct {
    const char *name, *ending;
} formats[] = {
    {"text", ".txt"},    {"json", ".json"},   {"folded", ".folded"},
    {"pprof", ".pprof"}, {"pprof", ".pb.gz"}, {"html", ".html"},
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static void add_normalised(struct text *text, const char *value)
{
    size_t length = strlen(value);
    while (length && is_space(value[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++) {
        char c = (char)(value[i] >= 'A' && value[i] <= 'Z' ? value[i] - 'A' + 'a' : value[i]);
        if (text->length || !is_space(c))
            text_add_bytes(text, &c, 1);
    }
}

static bool set_number(uint64_t *setting, const char *value, uint64_t max)
{
    uint64_t number = text_read_number(&value, 10);
    if (*value || number < 1 || number > max)
        return false;
    *setting = number;
    return true;
}

static bool set_switch(bool *setting, const char *value, const char *off, const char *on)
{
    *setting = strcmp(value, on) == 0;
    return *setting || strcmp(value, off) == 0;
}

/* The host's descriptors are its own, and its stdout above all. */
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
    char word[8];
    struct text normalised = TEXT_IN(word);
    add_normalised(&normalised, value);
    if (strcmp(word, "off") == 0)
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
    for (size_t i = 0; i < LENGTH(formats); i++)
        if (strcmp(value, formats[i].name) == 0)
            settings.format = formats[i].name;
    return settings.format != NULL;
}

static bool set_sort(const char *value)
{
    bool by_wait = false;
    bool valid = set_switch(&by_wait, value, "count", "wait");
    settings.sort = by_wait ? "wait" : "count";
    return valid;
}

static bool set_unwind(const char *value)
{
    return set_switch(&settings.frame_pointers_only, value, "auto", "fp");
}

static bool set_quiet(const char *value)
{
    return set_switch(&settings.quiet, value, "0", "1");
}

static const struct setting known[] = {
    {"TOP", set_top, "a whole number from 1 to 1000000", false},
    {"LOG", set_log, "off, /dev/stderr, or a file's path whose only patterns are %p, %e, %h and %%",
     true},
    {"FORMAT", set_format, "text, json, folded, pprof or html", false},
    {"SORT", set_sort, "count or wait", false},
    {"DEPTH", set_depth, "a whole number from 1 to 256", false},
    {"UNWIND", set_unwind, "auto or fp", false},
    {"CAPTURE", set_capture, "a file's path whose only patterns are %p, %e, %h and %%", true},
    {"QUIET", set_quiet, "0 or 1", false},
    {"RUN", set_run, "the number that heapjam gave it", false},
};

static void apply(const struct setting *setting, const char *value)
{
    char word[64];
    struct text normalised = TEXT_IN(word);

    add_normalised(&normalised, value);
    if (!*word || setting->set(setting->is_path ? value : word))
        return;
    struct text shown = TEXT_IN(word);
    text_add(&shown, "%s", value);
    warn(PREFIX "%s=%s%s is not valid, so the default is used; it must be %s", setting->name, word,
         shown.cut ? "..." : "", setting->allowed);
}

static void warn_unknown(const char *entry, size_t name_length)
{
    char name[64], names[256];
    struct text text = TEXT_IN(name);

    text_add_bytes(&text, entry, name_length);
    text = TEXT_IN(names);
    for (size_t i = 0; i < LENGTH(known); i++)
        if (known[i].set != set_run)
            text_add(&text, "%s" PREFIX "%s", i ? ", " : "", known[i].name);
    warn("%s is not a setting, and is ignored; the settings are %s", name, names);
}

static void read_entry(const char *entry)
{
    const char *name = entry + strlen(PREFIX);
    size_t length = strcspn(name, "=");

    if (!name[length] || !name[length + 1])
        return;
    for (size_t i = 0; i < LENGTH(known); i++) {
        if (strlen(known[i].name) == length && memcmp(known[i].name, name, length) == 0) {
            apply(&known[i], name + length + 1);
            return;
        }
    }
    warn_unknown(entry, strlen(PREFIX) + length);
}

static const char *format_by_ending(const char *path)
{
    char name[NAME_MAX + 1];
    struct text text = TEXT_IN(name);

    add_normalised(&text, text_file_name(path));
    for (size_t i = 0; i < LENGTH(formats); i++) {
        size_t length = strlen(formats[i].ending);
        if (text.length >= length && strcmp(name + text.length - length, formats[i].ending) == 0)
            return formats[i].name;
    }
    return "text";
}

void settings_read(char **environment)
{
    settings.depth = 64;
    settings.sort = "count";
    set_pattern(settings.log, "heapjam.%e.%p.log");
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) == 0)
            read_entry(*entry);
    if (!settings.format)
        settings.format = format_by_ending(settings.log);
}
