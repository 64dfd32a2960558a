#include "collector/common/pattern.h"

#include <string.h>

#include "collector/common/formats.h"

enum {
    ENDING_MAX_BYTES = 15
};

bool pattern_is_valid(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("peh%", at[1]))
            return false;
    return true;
}

bool pattern_has_pid(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (at[1] == 'p')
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

void pattern_expand(struct text *path, const char *pattern, const struct pattern_values *values,
                    unsigned attempt)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            text_add_bytes(path, at, 1);
        else if (*at == 'p')
            text_add(path, "%u", values->pid);
        else
            text_add(path, "%s", *at == 'e' ? values->program : values->host);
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
