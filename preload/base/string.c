/* Our own copies of the string functions that run before libc_bind_own_calls(), and of those that
 * the compiler calls by itself. A sanitizer replaces libc's with ones that crash before it has
 * started. These are hidden, so they serve this library, the collector in it, and nobody else. */
#include <stddef.h>

#include "collector/common/basics.h"

/* <string.h> would declare them visible, and with _FORTIFY_SOURCE define some of them. */
HIDDEN void *memcpy(void *to, const void *from, size_t count);
HIDDEN void *memmove(void *to, const void *from, size_t count);
HIDDEN void *memset(void *to, int byte, size_t count);
HIDDEN int memcmp(const void *left, const void *right, size_t count);
HIDDEN int bcmp(const void *left, const void *right, size_t count);
HIDDEN size_t strlen(const char *string);
HIDDEN int strncmp(const char *left, const char *right, size_t count);
HIDDEN int strcmp(const char *left, const char *right);

/* Stacks are compared and copied with these, so they take two words a step. */
typedef uint64_t chunk __attribute__((vector_size(16), aligned(1), may_alias));

static ALWAYS_INLINE void *copy_upwards(void *to, const void *from, size_t count)
{
    size_t at = 0;
    for (; at + sizeof(chunk) <= count; at += sizeof(chunk))
        *(chunk *)((char *)to + at) = *(const chunk *)((const char *)from + at);
    for (; at < count; at++)
        ((char *)to)[at] = ((const char *)from)[at];
    return to;
}

void *memcpy(void *to, const void *from, size_t count)
{
    return copy_upwards(to, from, count);
}

void *memmove(void *to, const void *from, size_t count)
{
    if ((uintptr_t)to - (uintptr_t)from >= count)
        return copy_upwards(to, from, count);
    while (count--)
        ((char *)to)[count] = ((const char *)from)[count];
    return to;
}

void *memset(void *to, int byte, size_t count)
{
    uint64_t word = (uint8_t)byte * (UINT64_MAX / UINT8_MAX);
    size_t at = 0;
    for (; at + sizeof(chunk) <= count; at += sizeof(chunk))
        *(chunk *)((char *)to + at) = (chunk){word, word};
    for (; at < count; at++)
        ((char *)to)[at] = (char)byte;
    return to;
}

static ALWAYS_INLINE uint64_t chunks_differ(const uint8_t *left, const uint8_t *right)
{
    chunk difference = *(const chunk *)left ^ *(const chunk *)right;
    return difference[0] | difference[1];
}

int memcmp(const void *left, const void *right, size_t count)
{
    const uint8_t *a = left, *b = right;
    size_t at = 0;

    if (count >= sizeof(chunk)) {
        size_t last = count - sizeof(chunk); /* it may overlap the one before */
        while (at < last && !chunks_differ(a + at, b + at))
            at += sizeof(chunk);
        if (at >= last && !chunks_differ(a + last, b + last))
            return 0;
    }
    for (; at < count; at++)
        if (a[at] != b[at])
            return a[at] - b[at];
    return 0;
}

int bcmp(const void *left, const void *right, size_t count)
{
    return memcmp(left, right, count);
}

size_t strlen(const char *string)
{
    size_t length = 0;
    while (string[length])
        length++;
    return length;
}

int strncmp(const char *left, const char *right, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (left[i] != right[i] || !left[i])
            return (uint8_t)left[i] - (uint8_t)right[i];
    return 0;
}

int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, SIZE_MAX);
}
