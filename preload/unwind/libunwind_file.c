#include "preload/unwind/libunwind_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "collector/common/text.h"
#include "preload/arch/arch.h"
#include "preload/base/invocation.h"
#include "preload/base/os.h"
#include "preload/elf/path.h"
#include "preload/libc/glibc.h"

/* Tries each of a list of folders that colons separate. Returns a descriptor or -errno. */
static long open_in(const char *folders, char path[PATH_MAX])
{
    long fd = -ENOENT;

    while (fd < 0 && folders && *folders) {
        size_t length = strcspn(folders, ":");
        struct text text = text_in(path, PATH_MAX);
        text_add_bytes(&text, folders, length);
        text_add(&text, "/" ARCH_LIBUNWIND);
        if (length)
            fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
        folders += length + (folders[length] == ':');
    }
    return fd;
}

static long open_beside_heapjam(char path[PATH_MAX])
{
    const struct link_map *map = libc_object_at((uintptr_t)open_beside_heapjam);
    struct text text = text_in(path, PATH_MAX);
    struct object heapjam;

    if (!map)
        return -ENOENT;
    object_open(&heapjam, map);
    object_real_path(&heapjam, &text);
    size_t folder_length = (size_t)(text_file_name(path) - path);
    text = text_in(path + folder_length, PATH_MAX - folder_length);
    text_add(&text, HEAPJAM_BUNDLED_LIBUNWIND);
    return SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

/* The one that we were built with comes first: the host may bring another for its own use. */
long libunwind_file_open(char path[PATH_MAX])
{
    long fd = HEAPJAM_BUNDLE ? open_beside_heapjam(path) : -ENOENT;
    if (fd < 0)
        fd = open_in(HEAPJAM_LIBUNWIND_FOLDER ":" ARCH_LIBRARY_FOLDERS, path);
    return fd >= 0 ? fd : open_in(environment_value(environ, "LD_LIBRARY_PATH"), path);
}
