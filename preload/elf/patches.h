/* Changing a word or a call in a loaded object. Each change is safe while other threads run through
 * it. One thread at a time, while the object can't be unloaded. */
#ifndef PRELOAD_ELF_PATCHES_H
#define PRELOAD_ELF_PATCHES_H

#include "collector/common/attach.h"
#include "preload/elf/object.h"

/* Returns 0 or -errno. */
int patch_apply(struct patch patch);

/* For a host that is already running: from now on each patch is noted in the journal, which this
 * empties. It takes the last of the objects that the program is known to have started with. */
void patches_begin(struct patch_journal *journal, const struct link_map *last_permanent);

/* That object, or NULL if heapjam was preloaded. */
const struct link_map *patches_last_permanent(void);

static inline bool patches_are_live(void)
{
    return patches_last_permanent() != NULL;
}

/* The latest first. A place that has changed since, or is gone, is left alone. */
void patches_undo(void);

#endif
