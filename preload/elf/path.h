#ifndef PRELOAD_ELF_PATH_H
#define PRELOAD_ELF_PATH_H

#include "collector/common/text.h"
#include "preload/elf/object.h"

/* Adds the absolute path of the file that an object was loaded from, with links resolved, whatever
 * the host's directory is by now. It may hold a descriptor for a moment, and needs 5 KiB of stack.
 */
void object_real_path(const struct object *object, struct text *path);

/* The same, but the loader's path where that is absolute, which costs no system call. */
void object_path(const struct object *object, struct text *path);

#endif
