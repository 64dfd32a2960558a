/* A report: the symbolised and ranked content of one or more captures. Every format and subcommand
 * works on this.
 *
 * All strings are valid UTF-8 and interned, as modules and frames are (see intern.h). They may hold
 * control characters. Unknown ones are NULL. No count or time exceeds INT64_MAX, but those from a
 * damaged file may contradict one another. Nothing here is thread-safe. */
#ifndef REPORT_MODEL_REPORT_H
#define REPORT_MODEL_REPORT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "collector/capture.h"
#include "collector/common/variables.h"
#include "report/model/allocator.h"
#include "report/model/intern.h"

/* How exactly two frames of one function must match to count as the same. */
enum key_detail {
    KEY_SITES,     /* same line, or else same offset: within one process */
    KEY_LINES,     /* same line: still matches after a rebuild */
    KEY_FUNCTIONS, /* any place: still matches after an edit that moves lines */
};

/* The last size class ends here: the largest integer that every JSON reader keeps exact. */
#define SIZE_UNBOUNDED ((UINT64_C(1) << 53) - 1)

struct size_range {
    bool known;
    uint64_t min, max;
    uint64_t count, wait_ns;
};

/* A holder's releases of one lock, and the waiting that they caused. */
struct held_lock {
    const char *name; /* as in struct lock */
    uint64_t count, wait_ns;
};

/* The stack of a thread that waited, of one that held the lock, or of one whose allocator made a
 * system call. enum sum defines the times. */
struct stack {
    const char *operation; /* never NULL */
    unsigned operation_id; /* see operation.h; OP_NONE for a name that this version does not know */
    const char *call;      /* the system call, such as "madvise"; NULL in other stacks */
    const char *allocator; /* its label */
    bool truncated;
    uint64_t count, wait_ns, max_wait_ns;
    uint64_t foreign_ns, wake_ns, long_ns, preempted_ns, kernel_ns, released_bytes;
    GArray *size_classes; /* struct size_range, by size */
    GArray *locks; /* of a holder: struct held_lock, by time. They may not cover all its holds */
    GPtrArray *frames; /* const struct frame; the first one called the allocator */
};

enum process_ending {
    PROCESS_EXITED,
    PROCESS_SIGNALLED,
    PROCESS_EXECUTED, /* another program */
    PROCESS_RUNNING,
    PROCESS_ENDED_ABRUPTLY, /* with no chance to record it, as by SIGKILL */
    PROCESS_ENDING_OTHER,   /* a JSON report gave a name that this version does not know */
};

/* One process's own part of a report's figures. */
struct process_totals {
    bool known; /* false in an older report of several processes */
    uint64_t count, wait_ns, max_wait_ns, unfinished_ns, carried_ns;
    uint64_t long_ns; /* the waiting that its holders caused by long holds */
    uint64_t kernel_cost_ns;
    const char *unseen_allocators; /* those with no coverage, one LABEL=MODULE a line */
};

struct process {
    uint32_t pid, threads, cpus;
    const char *host;
    GPtrArray *command; /* strings */
    enum process_ending ending;
    const char *ending_name; /* as JSON has it */
    bool exits_unseen;       /* it may have exited normally though it ENDED_ABRUPTLY, as Go does */
    bool keeps_frame_pointers; /* by Java's flag; known only while its capture is read */
    uint64_t start_realtime_ns, duration_ns, cpu_ns; /* of the time that the report covers */
    uint64_t window_offset_ns; /* how long it had been traced before that time; see span.h */
    uint64_t cpu_age_ns;       /* for this much of the end of that time, cpu_ns is extrapolated */
    const char *environment;   /* the variables that configure allocators, one NAME=VALUE a line */
    const char *executable;    /* its path */
    const char *script;        /* what it ran, if it is an interpreter */
    struct process_totals totals;
};

/* A process that should be in the report and is not: it could not be traced, or its capture was
 * lost. */
struct missing_process {
    const char *program, *interpreter;
};

struct totals {
    uint64_t count, wait_ns, max_wait_ns;
    uint64_t unattributed_count, unattributed_ns;
    uint64_t unfinished_count, unfinished_ns;
    /* The waits that were in progress when a window began, and the part of wait_ns and
     * unfinished_ns that they had spent by then. */
    uint64_t carried_count, carried_ns;
    uint64_t handoff_ns; /* waiting that no holder is charged for */
    uint64_t ready_ns;   /* the part of that in which a thread had been woken, but got no CPU */
    uint64_t wake_count, wake_ns;
    uint64_t sampled_count; /* waits whose holders are estimated from a sample of them */
};

/* The allocators' system calls of one kind. */
struct kernel_calls {
    const char *call;
    uint64_t count, time_ns, released_bytes;
};

/* The allocators' system calls, and what the kernel did for the processes as a whole. */
struct kernel_totals {
    bool measured; /* false if an allocator's calls could not be seen, as in an older file */
    uint64_t count, time_ns, max_ns, released_bytes;
    uint64_t unattributed_count, unattributed_ns; /* from before the first thread, or no room */
    uint64_t minor_faults, system_ns, peak_resident_bytes;
    uint64_t start_resident_bytes; /* the peak before the time that the report covers */
    uint64_t page_bytes;           /* the kernel's; in a merge, the mean over the faults */
};

struct lock {
    const char *name;      /* or its address, if the name is not certain */
    const char *allocator; /* its label */
    uint32_t arena;        /* its arena's number plus one, or 0 */
    uint64_t count, wait_ns, max_wait_ns, unfinished_count, unfinished_ns;
    uint32_t threads, allocating_threads;
};

/* All threads with one name. */
struct thread_group {
    const char *name;
    uint32_t threads;
    uint64_t count, wait_ns;
};

struct waits {
    uint64_t count, wait_ns;
};

enum finding_kind {
    FINDING_FEW_ARENAS,
    FINDING_ABOVE_THREAD_CACHE,
    FINDING_CROSS_THREAD_FREE,
    FINDING_LONG_HOLDER,
    FINDING_PREEMPTED_HOLDER,
    FINDING_HEAP_TRIMMING,
    FINDING_MMAP_PER_BLOCK,
    FINDING_EAGER_PURGE,
    FINDING_SMALL_THREAD_CACHES,
    FINDING_SHARED_MANUAL_ARENA,
    FINDING_KINDS,
};

extern const char *const finding_ids[FINDING_KINDS];

struct finding {
    const char *id;   /* one of finding_ids, or any other that a JSON report gave */
    const char *text; /* the evidence, and then the advice */
    const char *evidence, *advice;
    const char *environment; /* the advice as whole variables, one NAME=VALUE a line; or NULL */
    const char *memory;      /* what the advice costs in memory, as a sentence */
    const char *allocator;   /* its label */
    uint32_t pid;            /* the process that gave the evidence */
    uint64_t wait_ns;        /* the waiting that it explains */
    uint64_t gain_ns; /* the threads' time that the advice may win: an estimate, to rank by */
};

struct report {
    GArray *processes;  /* struct process */
    GPtrArray *modules; /* const struct module; the program is first */
    GArray *allocators; /* struct allocator */
    /* The programs' main one, with the coverage and the notes of all. It has no label. */
    struct allocator allocator;
    GPtrArray *remarks; /* strings: other warnings about the figures */
    GArray *missing;    /* struct missing_process */
    struct totals totals;
    uint64_t histogram[HISTOGRAM_BUCKETS];
    GPtrArray *stacks;  /* struct stack, ranked */
    GPtrArray *holders; /* struct stack, by the waiting that they caused */
    struct kernel_totals kernel;
    GArray *kernel_calls;     /* struct kernel_calls, by time */
    GPtrArray *kernel_stacks; /* struct stack, by time */
    GArray *size_classes;     /* struct size_range, by size */
    GArray *locks;            /* struct lock, by time */
    GArray *threads;          /* struct thread_group, by time */
    GArray *timeline;         /* struct waits, from the start of the run */
    uint64_t interval_ns;
    GArray *findings; /* struct finding */
    bool release_stack;
    uint64_t deferred_frees;
    enum sort_key sort;

    /* For merge.c: the stacks by their stack_key(), and the detail of those keys. */
    GHashTable *stack_index, *holder_index, *kernel_index;
    enum key_detail detail;
};

/* The domain of every GError from here. Its message names the file, the cause and the cure. */
#define REPORT_ERROR g_quark_from_static_string("heapjam-report")

/* An empty report, of no process. Its arrays own their stacks and commands. */
struct report *report_new(void);
void report_free(struct report *report);

/* Each sets both `ending` and `ending_name`. */
void process_set_ending(struct process *process, enum process_ending ending);
void process_set_ending_by_name(struct process *process, const char *name);

/* Every role from ROLE_KERNEL on has the same stacks. */
GPtrArray *report_stacks(const struct report *report, enum role role);

/* All the system calls for ROLE_KERNEL, and otherwise all the waits. */
struct waits report_events(const struct report *report, enum role role);

/* The role's events that have no stack. Those of holders are not counted. */
struct waits report_unattributed(const struct report *report, enum role role);

/* The allocator with this label, or else the summary. */
const struct allocator *report_allocator(const struct report *report, const char *label);

struct stack *stack_new(const char *operation);
void stack_free(struct stack *stack);

/* A key that is equal for stacks with the same operation, call and frames, for a bytes_table_new().
 */
GBytes *stack_key(const struct stack *stack, enum key_detail detail);

/* A table whose keys are GBytes, which it owns. */
GHashTable *bytes_table_new(void);

#endif
