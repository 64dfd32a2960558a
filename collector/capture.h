/* The capture: the collector's table as it lies in memory and in a file. docs/capture-format.md
 * describes it for other readers.
 *
 * It holds offsets and indices, never pointers, and all-zero items are unused. Times are
 * nanoseconds, and a moment is the time since the capture began, unless a name says otherwise.
 *
 * A new section, or a new field at the end of an item, needs no new version: the reader gives zeros
 * for what a file lacks. Any other change does, and a step in reader.c for the older files. */
#ifndef COLLECTOR_CAPTURE_H
#define COLLECTOR_CAPTURE_H

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>

#include "collector/operations.h"
#include "collector/queue.h"
#include "collector/scale.h"

#define CAPTURE_MAGIC "HEAPJAM\032"

enum {
    CAPTURE_VERSION = 3,
    CAPTURE_ALIGNMENT = 64, /* of every section; also a cache line, on most CPUs */
    CAPTURE_DEPTH_MAX = 288,
    CAPTURE_BUILD_ID_MAX = 32,
    CAPTURE_NAMES = 512,
    CAPTURE_NAME_BYTES = 16,
    CAPTURE_LANE_LOCKS = 128,
    CAPTURE_ALLOCATORS = 16,
};

/* A stored tag never changes. The sections' order in a file is that of struct capture_table. */
enum capture_tag {
    SECTION_PROCESS,
    SECTION_LANES,
    SECTION_TALLIES,
    SECTION_STACKS,
    SECTION_MODULES,
    SECTION_PATHS,
    SECTION_LOCKS,
    SECTION_NAMES,
    SECTION_ALLOCATORS,
    SECTION_HELD_LOCKS, /* for each tally, the index of the lock that a holder held; 0 if unknown */
    SECTION_COUNT,
    SECTIONS_REQUIRED = SECTION_ALLOCATORS, /* older files lack the rest */
};

struct capture_section {
    uint32_t tag; /* a reader skips tags that it doesn't know */
    uint32_t item_bytes;
    uint64_t offset;
    uint64_t items;
};

struct capture_header {
    alignas(CAPTURE_ALIGNMENT) char magic[8];
    uint32_t version;
    uint32_t section_count;
    uint64_t file_bytes;
    struct capture_section sections[SECTION_COUNT];
    /* Named, so that a copy has zeros here. The fields before the list are as long as one entry. */
    char padding[CAPTURE_ALIGNMENT -
                 (1 + SECTION_COUNT) * sizeof(struct capture_section) % CAPTURE_ALIGNMENT];
};

enum coverage {
    COVERAGE_NONE,
    COVERAGE_PARTIAL,
    COVERAGE_FULL,
};

enum {
    ALLOCATOR_LIMIT_SET_BY_MALLOPT = 1, /* arena_limit is the program's, not its environment's */
    ALLOCATOR_KERNEL_CALLS_SEEN = 2,
    ALLOCATOR_IS_SPARE = 4,    /* it is in every process, and counts only if the host has used it */
    ALLOCATOR_IS_MAIN = 8,     /* the program's own, in place of the first */
    ALLOCATOR_IS_WRAPPED = 16, /* its calls pass the wrappers, and so can be sampled */
};

/* The first is the one behind malloc(). */
struct capture_allocator {
    char name[16];
    char version[48];
    uint16_t coverage;
    uint16_t flags;
    uint32_t class_slack;      /* see size_class_of() */
    uint32_t arena_limit;      /* 0 when unknown */
    uint32_t arena_default;    /* what the limit would be had nobody set it */
    uint64_t thread_cache_max; /* the largest block that a thread caches; 0 when unknown */
    char note[936];            /* unless coverage is full: what is unseen, why, and the cure */
    char module[736];          /* the path of the file that holds it */
    char prefix[32];           /* of its functions and variables, as in "je_" */
    char settings[256];        /* those in force, as "key:value,key:value" */
    /* Its own code, as the module's file counts addresses. Both are 0 when that is unknown. */
    alignas(CAPTURE_ALIGNMENT) uint64_t code_start;
    uint64_t code_end;
};

enum ending {
    ENDING_NONE, /* still running, or ended with no chance to say so */
    ENDING_EXIT,
    ENDING_SIGNAL,
    ENDING_EXEC,
    ENDING_DETACHED, /* it went on without heapjam */
};

enum {
    /* Its runtime, such as Go's, exits without libc, and leaves no ending. */
    PROCESS_EXITS_UNSEEN = 1,
    PROCESS_KEEPS_FRAME_POINTERS = 2,   /* its command line has Java's flag for that */
    PROCESS_IS_SAMPLED = 4,             /* the time in wrapped calls was sampled throughout */
    PROCESS_PREDATES_SAMPLING = 8,      /* the reader sets it, in a capture from before version 3 */
    PROCESS_HAS_UNTRACED_CHILDREN = 16, /* `heapjam attach` saw busy ones */
    PROCESS_LACKS_FAULTS = 32,          /* a sandbox forbade counting them */
};

struct capture_process {
    alignas(CAPTURE_ALIGNMENT) uint64_t start_realtime_ns;
    uint64_t start_monotonic_ns;
    _Atomic uint64_t sampled_ns; /* the moment of cpu_ns; after an ending, the duration */
    _Atomic uint64_t cpu_ns;
    uint32_t pid;
    uint32_t cpus;            /* that its threads may run on */
    _Atomic uint32_t threads; /* that it ever had */
    _Atomic uint32_t ending;
    uint32_t depth; /* frames to show of a stack */
    uint32_t release_stack;
    uint32_t command_bytes;
    uint32_t flags;
    _Atomic uint64_t deferred_frees;
    char host[120];
    /* In a file with no section of allocators, the only one, as far as its note. */
    char only_allocator[offsetof(struct capture_allocator, module)];
    char remarks[1024];              /* other things that the reader must know, one a line */
    char command[4096];              /* the words that are kept, each ended by a zero byte */
    _Atomic uint64_t reserved_bytes; /* of its file, and so of a run's budget; see run_folder.h */
    _Atomic uint64_t system_ns;      /* these three are as of sampled_ns; this is part of cpu_ns */
    _Atomic uint64_t minor_faults;
    _Atomic uint64_t peak_resident_bytes;
    uint64_t start_resident_bytes; /* the peak before the capture began, if that was by attaching */
    char environment[2072]; /* the variables that configure allocators, one NAME=VALUE a line */
    /* These tell which perf map is the process's own. Each is 0 if it is unknown. */
    uint64_t user;          /* its effective user id plus one */
    uint64_t pid_namespace; /* the inode of /proc/self/ns/pid */
    uint64_t start_age_ns;  /* how long it had run when the capture began, if by attaching */
    /* What the process had used before the capture began. The kernel's counts include these. */
    uint64_t start_cpu_ns, start_system_ns, start_minor_faults;
    uint32_t page_bytes; /* the kernel's */
    uint16_t machine;    /* its CPU, as e_machine in an ELF header */
    /* A robust futex, which `heapjam attach` holds while it wants its hooks in. 0 once stored. */
    _Atomic uint32_t tracer;
    uint32_t time_namespace; /* the inode of /proc/self/ns/time, or 0 */
    uint32_t cpu_quota;      /* of its cgroup, in thousandths of a CPU; 0 for none */
    /* As of the last long wait, or the ending: the periods in which that quota ran out, and the
     * least time of the process's CPUs that other processes took. */
    _Atomic uint64_t throttled_periods, others_cpu_ns;
    _Atomic uint64_t failed_heaps; /* how often glibc could not map a heap for an arena */
    char preload[1024];            /* its LD_PRELOAD; empty if that is longer */
};

enum role {
    ROLE_WAITER = 1,
    ROLE_HOLDER,
    ROLE_KERNEL, /* plus an enum kernel_call */
    ROLE_CPU = ROLE_KERNEL + KERNEL_CALLS,
    ROLE_END,
};

static inline bool role_is_kernel(unsigned role)
{
    return role >= ROLE_KERNEL && role < ROLE_CPU;
}

enum sum {
    SUM_EVENTS,       /* waits, unlocks of a lock that had waiters, system calls, or CPU samples */
    SUM_WAIT_NS,      /* waited, caused others to wait, or spent in calls */
    SUM_FOREIGN_NS,   /* waiters: the part spent freeing blocks that another thread allocated */
    SUM_WAKE_NS,      /* holders: spent waking the waiters */
    SUM_LONG_NS,      /* holders: the part caused by long holds of their own making */
    SUM_PREEMPTED_NS, /* holders: the part caused by long holds that may be the scheduler's */
    SUM_COUNT,
    SUM_KERNEL_NS = SUM_FOREIGN_NS, /* holders: the part caused by holds spent in system calls */
    SUM_RETURNED_BYTES = SUM_FOREIGN_NS, /* system calls: the memory that they gave back */
    SUM_LOCKING_NS = SUM_WAKE_NS,   /* CPU samples: the part spent spinning, sleeping and waking */
    SUM_SYSTEM_NS = SUM_FOREIGN_NS, /* CPU samples: the part of the rest spent in the kernel */
};

/* What one stack did in one size class. Several tallies may share a key: add them up. */
struct capture_tally {
    alignas(CAPTURE_ALIGNMENT) uint32_t stack; /* index of its first word; 0 if it found no room */
    uint8_t role;
    uint8_t operation;
    uint8_t size_class;
    uint8_t lane;
    _Atomic uint64_t max_ns; /* the longest wait, hold or call */
    _Atomic uint64_t sums[SUM_COUNT];
};

enum {
    STACK_TRUNCATED = 1,       /* its outermost callers are missing */
    STACK_INSIDE = 2,          /* it starts in the allocator, not at the allocator's caller */
    STACK_ALLOCATOR_SHIFT = 4, /* above the flags is the index of the allocator that it called */
};

/* A frame is a module's index above the return address minus one, as that module's ELF file
 * counts addresses. Module 0 is code outside any file, whose frames keep their address. */
enum {
    FRAME_OFFSET_BITS = 48
};

struct capture_stack {
    uint64_t hash;
    uint32_t next; /* the writer's hash chain */
    uint16_t depth;
    uint16_t flags;
    uint64_t frames[]; /* innermost first */
};

enum {
    MODULE_PROGRAM = 1,
    MODULE_HEAPJAM = 2,
    MODULE_LIBC = 4,
    MODULE_ALLOCATOR = 8, /* holds the allocator; it may be the program or libc as well */
};

struct capture_module {
    uint32_t path; /* index of a zero-ended string in the paths section */
    uint16_t flags;
    uint16_t build_id_bytes;
    uint8_t build_id[CAPTURE_BUILD_ID_MAX];
};

struct lock_counts {
    _Atomic uint64_t count;
    _Atomic uint64_t wait_ns;
    _Atomic uint64_t max_wait_ns;
    _Atomic uint64_t wake_count; /* with those that found nobody left to wake */
    _Atomic uint64_t wake_ns;
};

/* Lock 0 stands for all those that found no room. */
struct capture_lock {
    alignas(CAPTURE_ALIGNMENT) struct queue
        unfinished;            /* with the moments when those waits began */
    struct lock_counts counts; /* add the lanes' to these */
    _Atomic uint64_t ready_ns; /* waiting while a thread that had been woken got no CPU */

    uint64_t address;
    _Atomic uint32_t threads;            /* that waited for it, or held it while others did */
    _Atomic uint32_t allocating_threads; /* those of them that came to allocate */
    uint32_t arena;                      /* its arena's number plus one, or 0 */
    uint32_t block_bytes;                /* the one size that it guards, or 0 */
    char name[39];                       /* empty unless certain */
    uint8_t allocator;                   /* its index */
};

/* Name 0 stands for all those that found no room. */
struct capture_name {
    char text[CAPTURE_NAME_BYTES];
    _Atomic uint32_t threads;
    _Atomic uint32_t ready;
};

struct capture_count {
    _Atomic uint64_t count;
    _Atomic uint64_t wait_ns;
};

struct capture_lane_lock {
    _Atomic uint64_t lock; /* its index plus one; 0 if the item is unused */
    struct lock_counts counts;
};

/* Threads record in different lanes so as to share no cache line. Add the lanes up. */
struct capture_lane {
    alignas(CAPTURE_ALIGNMENT) _Atomic uint64_t latest_ns; /* the host lived at least this long */
    _Atomic uint64_t histogram[HISTOGRAM_BUCKETS];
    struct capture_count names[CAPTURE_NAMES];
    struct capture_count timeline[TIMELINE_BUCKETS];
    _Atomic uint64_t sampled_count; /* of the waits, those whose holders were only sampled */
    struct capture_lane_lock locks[CAPTURE_LANE_LOCKS];
};

#define CAPTURE_PIN(type, bytes)                                                                   \
    static_assert(sizeof(struct type) == (bytes), "a stored item changed: see the top of this "    \
                                                  "file")
CAPTURE_PIN(capture_section, 24);
CAPTURE_PIN(capture_process, 9600);
CAPTURE_PIN(capture_allocator, 2112);
CAPTURE_PIN(capture_tally, 64);
CAPTURE_PIN(capture_stack, 16);
CAPTURE_PIN(capture_module, 40);
CAPTURE_PIN(capture_lock, 128);
CAPTURE_PIN(capture_name, 24);
CAPTURE_PIN(capture_lane, 55360);

/* A capture from one CPU opens on any other. An item's last field moves if any before it does. */
#define CAPTURE_PIN_FIELD(type, field, offset)                                                     \
    static_assert(offsetof(struct type, field) == (offset), "a stored field moved")
CAPTURE_PIN_FIELD(capture_header, sections, 24);
CAPTURE_PIN_FIELD(capture_process, machine, 8500);
CAPTURE_PIN_FIELD(capture_allocator, settings, 1792);
CAPTURE_PIN_FIELD(capture_allocator, code_end, 2056);
CAPTURE_PIN_FIELD(capture_tally, sums, 16);
CAPTURE_PIN_FIELD(capture_lock, allocator, 127);
CAPTURE_PIN_FIELD(capture_lane, locks, 49168);
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a capture is little-endian");

static inline unsigned stack_allocator(const struct capture_stack *stack)
{
    return stack->flags >> STACK_ALLOCATOR_SHIFT;
}

static inline uint64_t frame_make(unsigned module, uint64_t offset)
{
    return (uint64_t)module << FRAME_OFFSET_BITS | offset;
}

static inline unsigned frame_module(uint64_t frame)
{
    return (unsigned)(frame >> FRAME_OFFSET_BITS);
}

static inline uint64_t frame_offset(uint64_t frame)
{
    return frame & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1);
}

#endif
