/* The library's large tables. Each has a fixed size, and is mapped only when recording begins, so
 * that a process without threads has none. All of this is safe under the allocator's locks. */
#ifndef PRELOAD_BASE_MEMORY_H
#define PRELOAD_BASE_MEMORY_H

#include <stdatomic.h>
#include <unistd.h>

#include "preload/base/os.h"

/* The size of this kernel's pages. */
static inline size_t page_bytes(void)
{
    return PAGE_MAX_BYTES == PAGE_BYTES ? PAGE_BYTES : (size_t)getpagesize();
}

static inline uintptr_t page_start(uintptr_t address)
{
    return address & -page_bytes();
}

static inline uintptr_t page_end(uintptr_t address)
{
    return page_start(address + page_bytes() - 1);
}

/* Call before a process maps its tables. If they would take much of what its limits leave to the
 * host, memory_map() then refuses with -ENOMEM, and this returns false. */
bool memory_check_limits(void);

/* The soft limit on a resource, such as RLIMIT_AS. */
uint64_t memory_limit(int resource);

/* Maps a file, or zeros if `fd` is -1, whose pages count only when they are touched, even after
 * mlockall(). A forked child inherits no file's mapping, and finds the others zero again. Returns
 * the address, or -errno. */
long memory_map(size_t bytes, int fd);

/* The first maps a file, or zeros if `fd` is -1, that no child inherits. `flags` is MAP_SHARED or
 * MAP_PRIVATE. The second takes its result, and moves that over a table in one step. Each may
 * return -errno. */
long memory_map_substitute(size_t bytes, int flags, int fd);
long memory_replace(void *start, size_t bytes, long substitute);

/* Returns the pointer `table`, after mapping zeros for it if it is NULL. Returns NULL if that
 * fails. */
#define MEMORY_TABLE(table) ((table) ? (table) : ((table) = memory_map_zeros(sizeof *(table))))
void *memory_map_zeros(size_t bytes);

/* Has every forked child find a static struct zero again. Its first member must be WHOLE_PAGES. */
#define WHOLE_PAGES alignas(PAGE_MAX_BYTES)
void memory_zero_on_fork(void *start, size_t bytes);

/* For a child of fork(). It does the zeroing where the kernel is too old to. */
void memory_after_fork(void);

/* Set once the host has called mlockall(MCL_FUTURE). */
extern HIDDEN atomic_bool memory_may_be_locked;

/* Notes that a library's pages are ours, and not the host's. The tables are, too. */
void memory_add_own(struct range range);

/* The lowest of our mappings that overlaps the range, or an empty range at its end. */
struct range memory_first_own_in(struct range range);

static inline bool memory_is_own(uintptr_t address)
{
    return range_has(memory_first_own_in((struct range){address, address + 1}), address);
}

/* Makes sure that writing to these bytes of a mapped file can't raise SIGBUS for lack of room. */
bool memory_reserve(void *start, size_t bytes);

/* mlockall() for the host's memory alone. Our tables are large and nearly empty: locked, they would
 * exceed the usual RLIMIT_MEMLOCK, or all become resident. */

/* Takes mlockall()'s flags, and returns 0 or -errno as the kernel would without heapjam. It may
 * hold a descriptor while it runs. Without one, or without /proc, the tables count against the
 * limit during the call, and are unlocked after it. */
long memory_lock_host(int flags);

#endif
