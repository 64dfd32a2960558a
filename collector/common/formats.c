#include "collector/common/formats.h"

#include <string.h>

#include "collector/common/text.h"

#define IN_BRACES(...)                                                                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ROW(name, signature, ...) {#name, IN_BRACES signature, {__VA_ARGS__}},

static const struct {
    const char *name;
    struct format_signature signature;
    const char *endings[3]; /* ended by NULL */
} formats[] = {{"text", {"heapjam: ", "", {"  pid ", "  ... and "}}, {NULL}},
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
