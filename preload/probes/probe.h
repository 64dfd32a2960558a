/* A probe is the code that sees one allocator's waits. A new one is a file or folder here, and a
 * row in the table in table.c. Only `name` and `attach` are required. */
#ifndef PRELOAD_PROBES_PROBE_H
#define PRELOAD_PROBES_PROBE_H

#include "preload/state/allocator.h"

struct probe {
    const char *name;
    const char *marks[2]; /* a malloc() beside one of these exports is this allocator's */

    /* Whether it has entry points that bypass malloc() and free(). See entry_points.h. */
    bool has_entry_points;

    /* Hooks the locks of the allocator's object, which may hold other code too. It is called again
     * if that is loaded again. Other threads may be running. It must not call the allocator. */
    void (*attach)(struct allocator *allocator);

    /* For the allocator that is in every process, and that a host may use beside another. It is
     * called at startup, whichever allocator malloc() belongs to. */
    void (*watch_always)(struct allocator *allocator);

    /* Reads the allocator's settings from the environment. */
    void (*configure)(struct allocator *allocator, char **environment);

    /* Reads them from the allocator, on any thread, with no lock and no effect on it. Returns false
     * to be called again, if the allocator has not started yet. */
    bool (*read_settings)(struct allocator *allocator);

    /* Asks the allocator about itself, once, from outside it, before the host starts a thread.
     * Returns false to be called again, as when `routine` starts one of its own threads. */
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
