/* Building strings in fixed buffers. Safe anywhere. What doesn't fit is cut off. */
#ifndef COLLECTOR_COMMON_TEXT_H
#define COLLECTOR_COMMON_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    char *string; /* always ended by a zero byte */
    size_t capacity, length;
    bool cut;
};

#define TEXT_IN(array) text_in(array, sizeof(array))
struct text text_in(char *buffer, size_t capacity);

void text_add_bytes(struct text *text, const char *bytes, size_t count);

/* Knows %s, %u, %lu and %lx. */
__attribute__((format(printf, 2, 3))) void text_add(struct text *text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_add_list(struct text *text, const char *format,
                                                         va_list arguments);

/* Replaces whatever a terminal might act on, from `start` onwards, with question marks. */
void text_make_printable(struct text *text, size_t start);

/* Reads digits in a base up to 16 and moves *cursor past them. Saturates instead of wrapping. */
uint64_t text_read_number(const char **cursor, unsigned base);

/* What follows the last slash. */
const char *text_file_name(const char *path);

/* Whether a string is `word`, which is in lower case, in any letter case. */
bool text_is_word(const char *string, const char *word);

/* Adds a value in lower case, without the white space around it. */
void text_add_normalised(struct text *text, const char *value);

#endif
