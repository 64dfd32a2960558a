#include "preload/attach/tables.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "preload/record/census.h"
#include "preload/state/session.h"
#include "preload/unwind/rule_cache.h"
#include "preload/unwind/walk.h"

static struct {
    WHOLE_PAGES struct pair {
        struct collector *collector;
        struct capture_table *table;
    } pairs[2];
    unsigned next;
    struct pair *mapped; /* whose table is the file */
    bool is_wiped_by_fork;
} tables;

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

long tables_begin(int fd)
{
    struct pair *pair = &tables.pairs[tables.next];

    if (!tables.is_wiped_by_fork)
        memory_zero_on_fork(&tables, sizeof tables);
    tables.is_wiped_by_fork = true;
    memory_check_limits();
    if (!walk_prepare() || !MEMORY_TABLE(pair->collector) || !MEMORY_TABLE(pair->table))
        return -ENOMEM;
    if (is_in_use(pair->collector))
        return -EBUSY;

    /* The mapping keeps the lock, which tells heapjam that the host is still recording. */
    SYSCALL(flock, fd, LOCK_EX | LOCK_NB);
    long error = memory_replace(pair->table, sizeof *pair->table, fd);
    if (error)
        return error;
    tables.mapped = pair;
    clear(pair->collector);
    rule_cache_forget();
    census_begin_session();
    if (!session_begin_anew(pair->collector, pair->table, tables.next != 0))
        return -ENOMEM;
    tables.next = !tables.next;
    return 0;
}

void tables_end(void)
{
    if (tables.mapped)
        memory_replace(tables.mapped->table, sizeof *tables.mapped->table, -1);
    tables.mapped = NULL;
}
