#include "preload/base/memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/base/maps.h"
#include "preload/base/valgrind.h"

/* About four times what the tables take. */
#define ROOM_MIN_BYTES (UINT64_C(256) << 20)

enum region_kind {
    REGION_UNUSED,
    REGION_LIBRARY,
    REGION_FILE,
    REGION_ZEROS,
    REGION_ZEROS_BY_HAND, /* the kernel refused MADV_WIPEONFORK */
};

/* One thread at a time adds to these: the one that begins or restarts the recording, or reports. */
static struct region {
    struct range range;
    _Atomic enum region_kind kind;
} regions[16];

atomic_bool memory_may_be_locked;
static bool lacks_room;

static void add_region(uintptr_t start, size_t bytes, enum region_kind kind)
{
    valgrind_ignore_races((struct range){start, start + bytes});
    for (struct region *region = regions; region < regions + LENGTH(regions); region++) {
        if (region->kind == REGION_UNUSED) {
            region->range = (struct range){start, start + bytes};
            region->kind = kind;
            return;
        }
    }
}

void memory_zero_on_fork(void *start, size_t bytes)
{
    /* The tables are sparse, and one huge page would cost more than all that we touch. */
    SYSCALL(madvise, start, bytes, MADV_NOHUGEPAGE);
    bool is_wiped = SYSCALL(madvise, start, bytes, MADV_WIPEONFORK) == 0;
    add_region((uintptr_t)start, bytes, is_wiped ? REGION_ZEROS : REGION_ZEROS_BY_HAND);
}

/* A mapping that was unlocked stays so when it grows. */
static long map_unlocked(size_t bytes, int flags, int fd)
{
    long page = SYSCALL(mmap, NULL, page_bytes(), PROT_NONE, flags, fd, 0);
    if (page < 0)
        return page;
    SYSCALL(munlock, page, page_bytes());
    SYSCALL(mprotect, page, page_bytes(), PROT_READ | PROT_WRITE);
    long start = SYSCALL(mremap, page, page_bytes(), bytes, MREMAP_MAYMOVE);
    if (start < 0)
        SYSCALL(munmap, page, page_bytes());
    return start;
}

static uint64_t limit_on(int resource)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    SYSCALL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

void memory_check_limits(void)
{
    uint64_t space = limit_on(RLIMIT_AS);

    lacks_room =
        limit_on(RLIMIT_DATA) < ROOM_MIN_BYTES ||
        (space != RLIM_INFINITY && space < maps_total_pages() * page_bytes() + ROOM_MIN_BYTES);
}

long memory_map(size_t bytes, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;

    if (lacks_room)
        return -ENOMEM;
    bytes = page_end(bytes);
    long start = memory_may_be_locked
                     ? map_unlocked(bytes, flags, fd)
                     : SYSCALL(mmap, NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    /* The host has called mlockall() without libc. */
    if (start == -EAGAIN)
        start = map_unlocked(bytes, flags, fd);
    if (start < 0)
        return start;
    if (fd < 0) {
        memory_zero_on_fork((void *)start, bytes);
        return start;
    }
    SYSCALL(madvise, start, bytes, MADV_DONTFORK);
    SYSCALL(madvise, start, bytes, MADV_NOHUGEPAGE);
    SYSCALL(madvise, start, bytes, MADV_RANDOM);
    add_region((uintptr_t)start, bytes, REGION_FILE);
    return start;
}

long memory_map_substitute(size_t bytes, int flags, int fd)
{
    long start =
        map_unlocked(page_end(bytes), flags | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd);

    if (start >= 0) {
        SYSCALL(madvise, start, page_end(bytes), MADV_DONTFORK);
        SYSCALL(madvise, start, page_end(bytes), MADV_NOHUGEPAGE);
    }
    return start;
}

long memory_replace(void *start, size_t bytes, long substitute)
{
    if (substitute < 0)
        return substitute;
    long result = SYSCALL(mremap, substitute, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    if (result < 0)
        SYSCALL(munmap, substitute, bytes);
    return result < 0 ? result : 0;
}

void *memory_map_zeros(size_t bytes)
{
    long start = memory_map(bytes, -1);
    return start < 0 ? NULL : (void *)start;
}

void memory_after_fork(void)
{
    for (struct region *region = regions; region < regions + LENGTH(regions); region++) {
        struct range range = region->range;
        if (region->kind == REGION_FILE)
            region->kind = REGION_UNUSED;
        if (region->kind == REGION_ZEROS_BY_HAND)
            SYSCALL(madvise, range.start, range.end - range.start, MADV_DONTNEED);
    }
}

void memory_add_own(struct range range)
{
    size_t bytes = page_end(range.end) - page_start(range.start);

    if (memory_may_be_locked)
        SYSCALL(munlock, page_start(range.start), bytes);
    add_region(page_start(range.start), bytes, REGION_LIBRARY);
}

struct range memory_first_own_in(struct range range)
{
    struct range first = {range.end, range.end};

    for (const struct region *region = regions; region < regions + LENGTH(regions); region++)
        if (region->kind != REGION_UNUSED && region->range.end > range.start &&
            region->range.start < first.start)
            first = region->range;
    return first;
}

/* The kernel makes the first write to each page, and so a full disk is an error and not a signal.
 * This operation ORs a word with 0 atomically, and needs no descriptor. Nobody waits on `unused`.
 */
bool memory_reserve(void *start, size_t bytes)
{
    static int unused;
    uintptr_t end = (uintptr_t)start + bytes;

    for (uintptr_t page = page_start((uintptr_t)start); page < end; page += page_bytes())
        if (SYSCALL(futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
                    FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_LT, 0)) < 0)
            return false;
    return true;
}
