/* The library's large tables, and mlockall() for the host's memory alone. */
#include "preload/base/memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/base/proc.h"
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

uint64_t memory_limit(int resource)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    SYSCALL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

bool memory_check_limits(void)
{
    uint64_t space = memory_limit(RLIMIT_AS);

    lacks_room =
        memory_limit(RLIMIT_DATA) < ROOM_MIN_BYTES ||
        (space != RLIM_INFINITY && space < maps_total_pages() * page_bytes() + ROOM_MIN_BYTES);
    return !lacks_room;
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
 * This operation ORs a word with 0 atomically, and needs no descriptor. Nobody waits on
 * `unused`. */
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

#define ALL_ADDRESSES ((struct range){0, UINTPTR_MAX})

/* Returns the number of our bytes. */
static size_t unlock_ours(void)
{
    size_t bytes = 0;

    for (struct range rest = ALL_ADDRESSES, ours; rest.start < rest.end; rest.start = ours.end) {
        ours = memory_first_own_in(rest);
        if (ours.start < ours.end)
            SYSCALL(munlock, ours.start, ours.end - ours.start);
        bytes += ours.end - ours.start;
    }
    return bytes;
}

/* The kernel may have joined a mapping of the host's with one of ours. As in mlockall(), it is no
 * error that a page can't be made resident. */
static void lock_around_ours(struct range mapping, int flags)
{
    for (struct range ours; mapping.start < mapping.end; mapping.start = ours.end) {
        ours = memory_first_own_in(mapping);
        if (ours.start <= mapping.start)
            continue;
        if (flags & MCL_ONFAULT)
            SYSCALL(mlock2, mapping.start, ours.start - mapping.start, MLOCK_ONFAULT);
        else
            SYSCALL(mlock, mapping.start, ours.start - mapping.start);
    }
}

static bool host_fits_limit(size_t our_bytes)
{
    struct rlimit limit = {0};
    size_t total = maps_total_pages() * page_bytes();

    SYSCALL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    return total > our_bytes && total - our_bytes <= limit.rlim_cur;
}

/* Returns 0 if the host may lock all that it has, and then applies its choice for new mappings. */
static long check_and_set_future(int flags, bool future_was_locked)
{
    /* With MCL_ONFAULT the kernel checks the flags and the right to lock, and touches no page. */
    long error = SYSCALL(mlockall, flags | MCL_ONFAULT);
    if (error && error != -ENOMEM)
        return error;
    size_t our_bytes = unlock_ours();
    if (error && !host_fits_limit(our_bytes))
        return error;

    if (flags & MCL_FUTURE)
        return SYSCALL(mlockall, flags & ~MCL_CURRENT);
    /* No other call that is within the limit ends an earlier MCL_FUTURE. */
    return error && future_was_locked ? SYSCALL(munlockall) : 0;
}

long memory_lock_host(int flags)
{
    bool future_was_locked = memory_may_be_locked;
    char buffer[512];
    struct lines maps;
    struct mapping mapping;

    if (flags & MCL_FUTURE)
        memory_may_be_locked = true;
    if (!(flags & MCL_CURRENT))
        return SYSCALL(mlockall, flags);
    if (!lines_open(&maps, PROC_SELF "maps", buffer, sizeof buffer)) {
        long error = SYSCALL(mlockall, flags);
        unlock_ours();
        return error;
    }

    long error = check_and_set_future(flags, future_was_locked);
    while (!error && maps_next(&maps, &mapping))
        lock_around_ours(mapping.range, flags);
    lines_close(&maps);
    return error;
}
