/* Strings in fixed buffers. */
#include "collector/common/text.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

struct text text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){.string = buffer, .capacity = capacity};
}

void text_add_bytes(struct text *text, const char *bytes, size_t count)
{
    size_t room = text->capacity - 1 - text->length;
    if (count > room) {
        count = room;
        text->cut = true;
    }
    memcpy(text->string + text->length, bytes, count);
    text->length += count;
    text->string[text->length] = '\0';
}

static void add_number(struct text *text, uint64_t number, unsigned base)
{
    char buffer[20];
    size_t at = sizeof buffer;
    do
        buffer[--at] = digits[number % base];
    while (number /= base);
    text_add_bytes(text, buffer + at, sizeof buffer - at);
}

void text_add_list(struct text *text, const char *format, va_list arguments)
{
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            text_add_bytes(text, at, 1);
        } else if (*++at == 's') {
            const char *string = va_arg(arguments, const char *);
            text_add_bytes(text, string, strlen(string));
        } else if (*at == 'u') {
            add_number(text, va_arg(arguments, unsigned), 10);
        } else {
            add_number(text, va_arg(arguments, unsigned long), *++at == 'x' ? 16 : 10);
        }
    }
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, arguments);
    va_end(arguments);
}

void text_make_printable(struct text *text, size_t start)
{
    for (size_t i = start; i < text->length; i++)
        if (text->string[i] < ' ' || text->string[i] > '~')
            text->string[i] = '?';
}

static char to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

uint64_t text_read_number(const char **cursor, unsigned base)
{
    uint64_t number = 0;
    for (const char *digit; (digit = memchr(digits, to_lower(**cursor), base)); ++*cursor)
        if (__builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, digit - digits, &number))
            number = UINT64_MAX;
    return number;
}

const char *text_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool text_is_word(const char *string, const char *word)
{
    for (; *word; string++, word++)
        if (to_lower(*string) != *word)
            return false;
    return !*string;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

void text_add_normalised(struct text *text, const char *value)
{
    const char *end = value + strlen(value);

    while (value < end && is_space(*value))
        value++;
    while (value < end && is_space(end[-1]))
        end--;
    for (; value < end; value++)
        text_add_bytes(text, &(char){to_lower(*value)}, 1);
}
