/* Loading a small library for our use alone, without the dynamic loader.
 *
 * dlopen() would decide which copy of that library, and of all that it needs, the host gets later.
 * dlmopen() would use up static TLS and a namespace that the host may need. Both allocate, take the
 * loader's lock, and are replaced by other tools. This does none of that, and is safe under the
 * allocator's locks. */
#ifndef PRELOAD_ELF_PRIVATE_LIBRARY_H
#define PRELOAD_ELF_PRIVATE_LIBRARY_H

#include "preload/elf/object.h"

/* Returns the address to use for a symbol that the library does not define. */
typedef void *import_finder(const char *name, bool is_weak);

/* Maps and relocates the file for good. The libraries that it needs are not loaded, its
 * constructors are not run, and code of it that uses thread-local variables must never run. The
 * object has no `map`. Returns 0 or -errno. */
long private_library_load(struct object *library, int fd, import_finder *find_import);

/* The same for one whose segments are in executable memory already. */
long private_library_adopt(struct object *library, uintptr_t bias, import_finder *find_import);

#endif
