/* The table of each attachment. A thread may still be inside a hook long after that was taken out,
 * so no table is ever unmapped: two are used in turn. */
#ifndef PRELOAD_ATTACH_TABLES_H
#define PRELOAD_ATTACH_TABLES_H

#include <linux/futex.h>

#include "collector/collector.h"
#include "preload/base/memory.h"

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

#endif
