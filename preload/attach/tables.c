/* The table of each attachment. */
#include "preload/attach/attach.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/record/record.h"
#include "preload/state/state.h"
#include "preload/unwind/unwind.h"

struct tables tables;

static bool is_in_use(const struct collector *collector)
{
    for (size_t i = 0; i < COLLECTOR_LANES; i++)
        if (collector->lanes[i].taken)
            return true;
    return false;
}

/* Its pointers stay, for a thread that has been held up ever since it found this collector. */
static void clear(struct collector *collector)
{
    uintptr_t first = (uintptr_t)&collector->stack_words_used, end = (uintptr_t)(collector + 1);

    memset((void *)first, 0, page_end(first) - first);
    if (SYSCALL(madvise, page_end(first), end - page_end(first), MADV_DONTNEED) < 0)
        memset((void *)first, 0, end - first);
}

long tables_prepare(void)
{
    struct table_pair *pair = &tables.pairs[tables.next];

    if (!tables.is_wiped_by_fork)
        memory_zero_on_fork(&tables, sizeof tables);
    tables.is_wiped_by_fork = true;
    memory_check_limits();
    if (!walk_prepare() || !MEMORY_TABLE(pair->collector) || !MEMORY_TABLE(pair->table))
        return -ENOMEM;
    return is_in_use(pair->collector) ? -EBUSY : 0;
}

long tables_take(long shared)
{
    struct capture_table *table = tables.pairs[tables.next].table;
    long error = memory_replace(table, sizeof *table, shared);

    if (!error)
        tables.mapped = table;
    return error;
}

bool tables_begin(uint64_t elapsed_ns)
{
    struct table_pair *pair = &tables.pairs[tables.next];

    clear(pair->collector);
    rule_cache_forget();
    scheduler_begin_session();
    tables.next = !tables.next;
    return session_begin_anew(pair->collector, pair->table, !tables.next, elapsed_ns);
}

void tables_end(void)
{
    if (tables.mapped)
        memory_replace(tables.mapped, sizeof *tables.mapped,
                       memory_map_substitute(sizeof *tables.mapped, MAP_PRIVATE, -1));
    tables.mapped = NULL;
}
