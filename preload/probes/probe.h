/* A probe is the code that sees one allocator's waits. A new one is a file or folder here, and a
 * row in the table in probes.c. Only `name`, `marks` and `attach` are required. */
#ifndef PRELOAD_PROBES_PROBE_H
#define PRELOAD_PROBES_PROBE_H

#include "preload/state/allocator.h"

struct probe {
    const char *name;
    const char *marks[2]; /* a library that exports one of these is this allocator */

    /* Whether it has entry points that bypass malloc() and free(). See entry_points.h. */
    bool has_entry_points;

    /* Hooks the locks of the allocator's object, at startup. It must not call the allocator. */
    void (*attach)(struct allocator *allocator);

    /* For the allocator that is in every process, and that a host may use beside another. It is
     * called at startup, whichever allocator malloc() belongs to. */
    void (*watch_always)(struct allocator *allocator);

    /* Whether the allocator is linked into the program. If so, attach() follows. It is called
     * before the host's first thread, and may read the program's file. */
    bool (*find_linked)(const struct object *program);

    /* Reads the allocator's settings from the environment. */
    void (*configure)(struct allocator *allocator, char **environment);

    /* Asks the allocator about itself, once, from outside it, before the host's first thread.
     * Returns false to be called again, if `routine` starts a thread of the allocator's own. */
    bool (*query)(struct allocator *allocator, const void *routine);

    /* The usable size of the block that the calling thread is freeing, or 0. It is called inside
     * the allocator, when that free first has to wait. The block may be free by then, so this must
     * ask the allocator nothing that it could object to. */
    size_t (*block_size)(void *block);

    /* Before each of the host's calls of mallctl() and its relatives. */
    void (*on_control)(void);

    /* After each of the host's calls of mallopt() that succeeded. */
    void (*on_mallopt)(struct allocator *allocator, int parameter, int value);
};

#endif
