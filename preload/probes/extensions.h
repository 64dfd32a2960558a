/* The entry points that only some allocators have, and that heapjam only has to pass on: C23's
 * sized frees, other names for the standard functions, and tcmalloc's MallocExtension. */
#ifndef PRELOAD_PROBES_EXTENSIONS_H
#define PRELOAD_PROBES_EXTENSIONS_H

#include "preload/elf/object.h"

/* Points the owner's symbols at wrappers, for the reasons in entry_points.h. If that fails, the
 * probe still sees those calls' waits. */
void extensions_wrap(const struct object *owner);

#endif
