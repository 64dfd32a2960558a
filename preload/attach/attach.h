/* What `heapjam attach` runs inside the host, apart from its stub. */
#ifndef PRELOAD_ATTACH_ATTACH_H
#define PRELOAD_ATTACH_ATTACH_H

#include <linux/futex.h>
#include <stddef.h>

#include "collector/collector.h"
#include "collector/common/attach.h"
#include "preload/base/memory.h"

/* hooks.c: Puts the hooks into a running host. Both need the loader's lock. patches_undo() takes
 * them out. */

/* Before anything else of the library is used. */
void hooks_prepare(void);

void hooks_put_in(struct attach_data *data);

/* tables.c: The table of each attachment. A thread may still be inside a hook long after that was
 * taken out, so no table is ever unmapped: two are used in turn. */

/* A forked child finds it zero. */
extern HIDDEN struct tables {
    WHOLE_PAGES struct table_pair {
        struct collector *collector;
        struct capture_table *table;
    } pairs[2];
    unsigned next;
    struct capture_table *_Atomic mapped; /* the one that is shared with heapjam */
    bool is_wiped_by_fork;
} tables;

/* The steps to a new recording. The second takes a shared mapping of a table's size, from
 * memory_map_substitute(). Those two return 0 or -errno. */
long tables_prepare(void);
long tables_take(long shared);
bool tables_begin(uint64_t elapsed_ns);

/* False once heapjam has detached or died, and in a forked child. */
static inline bool tables_are_wanted(void)
{
    const struct capture_table *table = atomic_load_explicit(&tables.mapped, memory_order_relaxed);

    return table &&
           atomic_load_explicit(&table->process.tracer, memory_order_relaxed) & FUTEX_TID_MASK;
}

/* Lets go of the shared mapping, if there is one. Whatever is recorded from now on is lost. */
void tables_end(void);

/* thread_data.c: The thread-local variables of a library that the loader doesn't know. The compiler
 * asks a function for their addresses, and ours is in arch/attach/. All of them start as zeros. */

/* Call it before any is used. Returns false if there is no memory. */
bool thread_data_prepare(void);

/* The calling thread's variable with this offset. Safe anywhere. */
HIDDEN void *thread_data_at(size_t offset);

/* Every hook needs a variable, so that is where a thread finds that the attachment is over. */
extern HIDDEN void (*thread_data_on_unwanted)(void);

#endif
