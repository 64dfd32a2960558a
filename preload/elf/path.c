#include "preload/elf/path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/base/invocation.h"
#include "preload/base/os.h"

static bool take_path(const char *line, uintptr_t address, struct text *path)
{
    static const char deleted[] = " (deleted)";
    struct range mapping = {.start = text_read_number(&line, 16)};
    line += *line == '-';
    mapping.end = text_read_number(&line, 16);

    const char *file = strchr(line, '/');
    if (!range_has(mapping, address) || !file)
        return false;
    size_t length = strlen(file);
    if (length > strlen(deleted) && strcmp(file + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    text_add_bytes(path, file, length);
    return true;
}

static bool find_in_maps(uintptr_t address, struct text *path)
{
    /* /proc/self is empty once the main thread has exited. */
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    char buffer[PATH_MAX + 256];
    size_t held = 0;
    bool found = false;
    for (long got; !found && (got = SYSCALL(read, fd, buffer + held, sizeof buffer - held)) > 0;) {
        char *line = buffer;
        held += (size_t)got;
        for (char *end; !found && (end = memchr(line, '\n', held)); line = end + 1) {
            *end = '\0';
            found = take_path(line, address, path);
            held -= (size_t)(end + 1 - line);
        }
        memmove(buffer, line, held);
    }
    SYSCALL(close, fd);
    return found;
}

void object_real_path(const struct object *object, struct text *path)
{
    if (find_in_maps(object->extent.start, path))
        return;
    const char *name = object_is_program(object) ? invocation.executable : object->map->l_name;
    if (name[0] != '/' && object->extent.start != getauxval(AT_SYSINFO_EHDR))
        text_add(path, "%s/", invocation.directory);
    text_add(path, "%s", name);
}
