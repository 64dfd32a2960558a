#include "report/symbols/perf_map.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 64 << 10,  /* a longer line is skipped */
    READ_BYTES_MAX = 1 << 30, /* of a larger file the end is read, which has the latest entries */
    CODE_BYTES_MAX = 1 << 30, /* a larger size is damage */
};

/* Reads a number and the space after it. The JVM writes "0x" before it, and the others don't. */
static bool read_number(const char **text, uint64_t *number)
{
    const char *at = *text + (g_str_has_prefix(*text, "0x") ? 2 : 0), *first = at;

    for (*number = 0; g_ascii_isxdigit(*at) && !(*number >> 60); at++)
        *number = *number << 4 | (unsigned)g_ascii_xdigit_value(*at);
    *text = at + 1;
    return at > first && *at == ' ';
}

static guint first_from(const GArray *addresses, uint64_t start)
{
    guint low = 0, high = addresses->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(addresses, uint64_t, middle) < start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_line(GHashTable *names, const GArray *addresses, const char *line)
{
    uint64_t start, size;
    if (!read_number(&line, &start) || !read_number(&line, &size) || !*line ||
        size > CODE_BYTES_MAX)
        return;

    for (guint i = first_from(addresses, start); i < addresses->len; i++) {
        uint64_t address = g_array_index(addresses, uint64_t, i);
        if (address - start >= size)
            break;
        g_hash_table_insert(names, (void *)address, g_strdup(line));
    }
}

GHashTable *perf_map_read(int fd, const GArray *addresses)
{
    GHashTable *names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    char buffer[BUFFER_BYTES];
    struct stat status = {0};

    fstat(fd, &status);
    off_t offset = MAX(status.st_size - READ_BYTES_MAX, 0);
    bool is_in_line = offset > 0;
    for (ssize_t size;
         offset < status.st_size && (size = pread(fd, buffer, BUFFER_BYTES, offset)) > 0;) {
        char *line = buffer;
        for (char *end; (end = memchr(line, '\n', (size_t)(buffer + size - line)));
             line = end + 1) {
            *end = '\0';
            if (!is_in_line && strlen(line) == (size_t)(end - line))
                add_line(names, addresses, line);
            is_in_line = false;
        }
        is_in_line = line == buffer;
        offset += is_in_line ? size : line - buffer;
    }
    return names;
}
