#include "preload/elf/path.h"

#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/base/invocation.h"
#include "preload/base/maps.h"

static void add_without_mark(struct text *path, const char *file)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(file);

    if (length > strlen(deleted) && strcmp(file + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    text_add_bytes(path, file, length);
}

static bool find_in_maps(uintptr_t address, struct text *path)
{
    char buffer[PATH_MAX + 256];
    struct maps maps;
    bool found = false;

    if (!maps_open(&maps, buffer, sizeof buffer))
        return false;
    while (!found && maps_next(&maps))
        found = range_has(maps.mapping, address) && maps.file;
    if (found)
        add_without_mark(path, maps.file);
    maps_close(&maps);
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

void object_path(const struct object *object, struct text *path)
{
    if (object->map->l_name[0] == '/')
        text_add(path, "%s", object->map->l_name);
    else
        object_real_path(object, path);
}
