/* The values of the HEAPJAM_ variables. */
#include "collector/common/variables.h"

#include <string.h>

const char *const sort_names[] = {[SORT_COUNT] = "count", [SORT_WAIT] = "wait", NULL};
const char *const unwind_names[] = {[UNWIND_AUTO] = "auto", [UNWIND_FRAME_POINTERS] = "fp", NULL};

bool path_is_off(const char *path)
{
    char word[8];
    struct text text = TEXT_IN(word);

    text_add_normalised(&text, path ? path : "");
    return strcmp(word, "off") == 0;
}

/* The formats of a report. */

#define IN_BRACES(...)                                                                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ROW(name, signature, ...) {#name, IN_BRACES signature, {__VA_ARGS__}},

static const struct {
    const char *name;
    struct format_signature signature;
    const char *endings[3]; /* ended by NULL */
} formats[] = {
    {"text", {"heapjam: ", "", {"  pid ", "      ", "  not traced: ", "  ... and "}}, {NULL}},
    FORMATS_BESIDE_TEXT(ROW)};

const struct format_signature plain_report_signature = {
    "heapjam: ",
    " waits for allocator locks took ",
    {"heapjam: ", "There are no names", "Not every wait could", "#", "      "},
};

const struct format_signature *format_signature(int format)
{
    return format < (int)LENGTH(formats) ? &formats[format].signature : NULL;
}

const char *format_name(int format)
{
    return formats[format].name;
}

int format_index(const char *name)
{
    for (int format = 0; format < (int)LENGTH(formats); format++)
        if (text_is_word(name, formats[format].name))
            return format;
    return -1;
}

static size_t matching_bytes(const char *path, const char *const *endings)
{
    for (size_t length = strlen(path); *endings; endings++)
        if (length >= strlen(*endings) && text_is_word(path + length - strlen(*endings), *endings))
            return strlen(*endings);
    return 0;
}

int format_of_path(const char *path, size_t *ending_bytes)
{
    int format = (int)LENGTH(formats);
    size_t bytes = 0;

    while (!bytes && --format != FORMAT_TEXT)
        bytes = matching_bytes(path, formats[format].endings);
    if (ending_bytes)
        *ending_bytes = bytes;
    return format;
}

/* The patterns that name logs and captures. */

enum {
    ENDING_MAX_BYTES = 15
};

bool pattern_is_valid(const char *pattern, const char *letters)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr(letters, at[1]))
            return false;
    return true;
}

bool pattern_has(const char *pattern, char letter)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (at[1] == letter)
            return true;
    return false;
}

/* A name's leading dot starts no ending, and nor does a number, as in "log.4242". */
size_t pattern_ending_bytes(const char *path)
{
    const char *name = text_file_name(path);
    size_t bytes;
    format_of_path(name, &bytes);
    if (bytes && bytes < strlen(name))
        return bytes;

    const char *dot = *name ? strrchr(name + 1, '.') : NULL;
    if (!dot || strlen(dot) > ENDING_MAX_BYTES || !dot[1 + strspn(dot + 1, "0123456789")])
        return 0;
    return strlen(dot);
}

static const char *value_of(const struct pattern_values *values, char letter)
{
    const char *value = letter == 'e'   ? values->program
                        : letter == 'h' ? values->host
                        : letter == 't' ? values->time
                                        : values->number;
    return value ? value : "";
}

void pattern_expand(struct text *path, const char *pattern, const struct pattern_values *values,
                    unsigned attempt)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            text_add_bytes(path, at, 1);
        else if (*at == 'p')
            text_add(path, "%u", values->pid);
        else
            text_add(path, "%s", value_of(values, *at));
    }
    if (!attempt)
        return;

    char ending[ENDING_MAX_BYTES + 1];
    size_t bytes = pattern_ending_bytes(path->string);
    path->length -= bytes;
    memcpy(ending, path->string + path->length, bytes + 1);
    text_add(path, ".%u", values->pid);
    if (attempt > 1)
        text_add(path, ".%u", attempt - 1);
    text_add(path, "%s", ending);
}

/* jemalloc's variable may have any prefix, so they are not listed by name. */
bool setting_concerns_allocator(const char *entry)
{
    static const char *const words[] = {"MALLOC", "GLIBC_TUNABLES", "SCUDO_OPTIONS"};

    for (size_t i = 0; i < LENGTH(words); i++)
        if (memmem(entry, strcspn(entry, "="), words[i], strlen(words[i])))
            return true;
    return false;
}
