/* A report in memory, and how two are merged. Every format and subcommand works on this. */
#ifndef REPORT_MODEL_MODEL_H
#define REPORT_MODEL_MODEL_H

#include <glib.h>

#include "collector/capture.h"
#include "collector/common/variables.h"

/* Loops over a GArray and a GPtrArray, in which `item` is a `type *`. The body must not add or
 * remove items. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they declare `item` */
#define array_for_each(type, item, array)                                                          \
    for (type *item = (void *)(array)->data;                                                       \
         item && item < (type *)(void *)(array)->data + (array)->len; item++)
#define ptr_array_for_each(type, item, array)                                                      \
    for (type **item##_at = (type **)(array)->pdata, *item;                                        \
         item##_at && item##_at < (type **)(array)->pdata + (array)->len &&                        \
         (item = *item##_at, true);                                                                \
         item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For a comparison function. */
#define ASCENDING(a, b) (((a) > (b)) - ((a) < (b)))
#define DESCENDING(a, b) ASCENDING(b, a)

/* intern.c: Interned strings, modules and frames: each value is stored once, so equal values are
 * the same pointer. They live as long as the program, except in a scratch period. Not safe from
 * several threads at once. */

struct module {
    const char *path;
    const char *file;     /* the same as the system has it, which need not be UTF-8 */
    const char *build_id; /* in hexadecimal */
    const char *library;  /* "libfoo" for /lib/libfoo.so.2; NULL unless it is named like that */
};

struct frame {
    const char *function; /* demangled */
    const char *symbol;
    const char *file;
    unsigned line;
    bool inlined;
    bool tail_call;
    const struct module *module; /* NULL for code outside any file */
    uint64_t offset;

    /* Filled in by intern_frame(), and never NULL. */
    const char *label; /* the function, or else "libfoo.so+0x1a2b" */
    const char *place; /* "events.c:88", or else "libfoo.so+0x1a2b" */

    uint8_t known_kind; /* frame_kind() keeps its answer here, plus one */
};

/* The interned copy of a string, with invalid UTF-8 replaced. NULL and "" give NULL. */
const char *intern_string(const char *text);
const char *intern_printf(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Appends the interned string to an array. */
void strings_add(GPtrArray *list, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* As intern_string(), but NULL and "" give "". */
const char *intern_or_empty(const char *text);

/* What follows the last slash. It points into `path`, and is not an interned string. */
const char *path_basename(const char *path);

/* The interned copy of a module, which needs a path, or of a frame. Their strings must be
 * interned. */
const struct module *intern_module(const char *path, const char *build_id);
const struct module *intern_module_of_file(const char *file, const char *build_id); /* any bytes */
const struct frame *intern_frame(const struct frame *frame);

/* For a command that repeats without end. What is first interned between these two calls, such as a
 * sentence with figures, is freed by the second. So load nothing in between, since the symbolizer
 * keeps what it interns, and never keep an interned value in a static variable. They don't nest. */
void intern_scratch_begin(void);
void intern_scratch_end(void);

/* Arithmetic that saturates, because the figures of a damaged file may be anything. */

/* A sum that stops at INT64_MAX. */
static inline uint64_t saturated_sum(uint64_t a, uint64_t b)
{
    return a < INT64_MAX && b < INT64_MAX - a ? a + b : INT64_MAX;
}

static inline void saturated_add(uint64_t *sum, uint64_t amount)
{
    *sum = saturated_sum(*sum, amount);
}

/* A live capture is not copied in one instant, so even a count that only grows may seem to fall a
 * little. */
static inline void saturated_subtract(uint64_t *sum, uint64_t amount)
{
    *sum = saturated_difference(*sum, amount);
}

/* The nearest figure from 0 to INT64_MAX. */
static inline uint64_t saturated_from_real(double real)
{
    return real >= (double)INT64_MAX ? INT64_MAX : real > 0 ? (uint64_t)real : 0;
}

static inline void keep_max(uint64_t *maximum, uint64_t value)
{
    *maximum = MAX(*maximum, saturated_sum(value, 0));
}

/* report.c: What a thread was doing in the allocator: the capture's enum operation, and a few more
 * that only a stack's frames reveal. */

enum {
    OP_FORK = OP_COUNT,
    OP_THREAD_EXIT,
    OP_BACKGROUND, /* a thread that the allocator itself started */
    OP_INTERNAL,   /* in the allocator, with no sign of why */
    OP_REPORTED_COUNT,
};

/* The name that reports show, as an interned string. NULL for OP_NONE. */
const char *operation_label(unsigned operation);

/* The inverse of operation_label(). OP_NONE if none has that name. */
unsigned operation_with_label(const char *label);

/* OPERATION_MAINTAINS and so on. */
unsigned operation_flags(unsigned operation);

/* allocator.c: What a report knows of the traced processes' allocators. */

struct allocator {
    /* "glibc", or "jemalloc in libarrow.so" for one beside that of malloc(). Locks, stacks and
     * findings refer to it by this. */
    const char *label;
    const char *name; /* never NULL; "glibc+jemalloc" after a merge of both */
    const char *version, *note;
    const char *module;   /* the path of the file that holds it */
    const char *prefix;   /* of a jemalloc's functions and its variable, as in "je_" */
    const char *settings; /* see allocator_setting() */
    enum coverage coverage;
    uint32_t arena_limit, arena_default;
    bool limit_set_by_mallopt;
    bool sampled; /* the CPU time in its calls */
    uint64_t thread_cache_max;
    uint64_t count, wait_ns; /* of the waits for its locks */
};

/* One of which nothing is known, not even the name. */
struct allocator allocator_unknown(void);
bool allocator_is_unknown(const struct allocator *allocator);

/* Whether `names`, which is the name of a struct allocator, is or includes `name`. */
bool allocator_names_include(const char *names, const char *name);

/* "glibc+jemalloc", with each name or label once. */
const char *allocator_join_names(const char *names, const char *more);

/* A setting that was in force, such as "dirty_decay_ms", or `fallback` if it is unknown. */
int64_t allocator_setting(const struct allocator *allocator, const char *key, int64_t fallback);

/* Joins the notes, and keeps the coverage only if both have the same. */
void allocator_merge_coverage(struct allocator *into, const struct allocator *from);

/* That too, joins the names and adds up the waits. Any other fact on which the two differ becomes
 * unknown. */
void allocator_merge(struct allocator *into, const struct allocator *from);

/* report.c: A report: the symbolised and ranked content of one or more captures.
 *
 * All strings are valid UTF-8 and interned, as modules and frames are. They may hold
 * control characters. Unknown ones are NULL. No count or time exceeds INT64_MAX, but those from a
 * damaged file may contradict one another. Nothing here is thread-safe. */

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

/* A holder's holds of one lock, and the waiting that they caused. */
struct held_lock {
    const char *name; /* as in struct lock */
    uint64_t count, wait_ns;
};

/* Each kind has a ranked list in the report, and a row in stack_lists[]. */
enum stack_kind {
    STACK_WAITER, /* of a thread that waited for a lock */
    STACK_HOLDER, /* of one that held the lock meanwhile */
    STACK_KERNEL, /* of one whose allocator made a system call */
    STACK_CPU,    /* of one that a timer tick found inside the allocator */
    STACK_KINDS,
};

/* enum sum defines the times. */
struct stack {
    enum stack_kind kind;
    const char *operation; /* never NULL */
    unsigned operation_id; /* OP_NONE for a name that this version does not know */
    const char *call;      /* the system call, such as "madvise"; NULL in other stacks */
    const char *allocator; /* its label */
    const char *program;   /* its process_name(); NULL in an older report of several programs */
    bool truncated;
    uint64_t count, wait_ns, max_wait_ns;
    uint64_t foreign_ns, wake_ns, long_ns, preempted_ns, kernel_ns, returned_bytes;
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
    uint64_t long_ns;                     /* the waiting that its holders caused by long holds */
    uint64_t kernel_cost_ns, cpu_cost_ns; /* see cpu_cost.h */
    uint64_t locking_ns;                  /* the part of cpu_cost_ns that belongs to the waits */
    const char *unseen_allocators;        /* those with no coverage, one LABEL=MODULE a line */
    const char *unmeasured_allocators;    /* likewise, those with any cost that was not all seen */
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
    uint64_t window_offset_ns; /* how long it had been traced before that time */
    uint64_t cpu_age_ns;       /* for this much of the end of that time, cpu_ns is extrapolated */
    const char *environment;   /* the variables that configure allocators, one NAME=VALUE a line */
    const char *preload;       /* its LD_PRELOAD */
    uint32_t cpu_quota;        /* these four are as in struct capture_process */
    uint64_t throttled_periods, others_cpu_ns, failed_heaps;
    const char *executable; /* its path */
    const char *script;     /* what it ran, if it is an interpreter */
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
    uint64_t histogram[HISTOGRAM_BUCKETS];
};

/* The allocators' system calls of one kind. */
struct kernel_calls {
    const char *call;
    uint64_t count, time_ns, returned_bytes;
};

/* The allocators' system calls, and what the kernel did for the processes as a whole. */
struct kernel_totals {
    bool measured; /* false if an allocator's calls could not be seen, as in an older file */
    uint64_t count, time_ns, max_ns, returned_bytes;
    uint64_t unattributed_count, unattributed_ns; /* from before the first thread, or no room */
    uint64_t minor_faults, system_ns, peak_resident_bytes;
    uint64_t start_resident_bytes; /* the peak before the time that the report covers */
    uint64_t page_bytes;           /* the kernel's; in a merge, the mean over the faults */
    GArray *calls;                 /* struct kernel_calls, by time */
};

/* The samples of the CPU time inside the allocators' calls. */
struct cpu_totals {
    bool measured;  /* false if an allocator's calls could not be sampled */
    bool supported; /* false if the file is from a release that took no samples */
    uint64_t samples, time_ns, locking_ns, system_ns, max_ns;
    uint64_t unattributed_count, unattributed_ns;
};

/* Of all the allocators, or of some. */
static inline bool cpu_has_figures(const struct cpu_totals *cpu)
{
    return cpu->measured || cpu->samples;
}

struct lock {
    const char *name;      /* or its address, if the name is not certain */
    const char *allocator; /* its label */
    const char *program;   /* as in struct stack */
    uint32_t arena;        /* its arena's number plus one, or 0 */
    uint64_t count, wait_ns, max_wait_ns, unfinished_count, unfinished_ns;
    uint32_t threads, allocating_threads;
};

/* All threads with one name. */
struct thread_group {
    const char *name, *program;
    uint32_t threads;
    uint64_t count, wait_ns;
};

struct waits {
    uint64_t count, wait_ns;
};

/* Of two that cost the same, the earlier leads: a cause stands before its symptoms. */
enum finding_kind {
    FINDING_NO_ROOM_FOR_ARENAS,
    FINDING_COSTLY_SETTING,
    FINDING_COSTLY_CALL,
    FINDING_CPU_LIMIT,
    FINDING_HEAP_TRIMMING,
    FINDING_MMAP_PER_BLOCK,
    FINDING_EAGER_PURGE,
    FINDING_LONG_HOLDER,
    FINDING_PREEMPTED_HOLDER,
    FINDING_SINGLE_LOCK,
    FINDING_CROSS_THREAD_FREE,
    FINDING_FEW_ARENAS,
    FINDING_SHARED_MANUAL_ARENA,
    FINDING_SMALL_THREAD_CACHES,
    FINDING_ABOVE_THREAD_CACHE,
    FINDING_ALLOCATOR_WORK,
    FINDING_KINDS,
};

extern const char *const finding_ids[FINDING_KINDS];

struct finding {
    const char *id;   /* one of finding_ids, or any other that a JSON report gave */
    const char *text; /* the evidence, and then the advice */
    const char *evidence, *advice;
    const char *environment; /* the advice as whole variables, one NAME=VALUE a line; or NULL */
    const char *memory;      /* what the advice costs in memory, as a sentence */
    const char *measure;     /* the `heapjam tune` command that times the advice */
    const char *allocator;   /* its label */
    const char *program;     /* as in struct stack */
    uint32_t pid;            /* the process that gave the evidence */
    uint64_t wait_ns;        /* the waiting that it explains */
    uint64_t gain_ns; /* the threads' time that its cause costs, and the most that advice can win */
};

/* FINDING_KINDS for an id that this version does not know. */
enum finding_kind finding_kind_of(const struct finding *finding);

struct report {
    GArray *processes;  /* struct process */
    GPtrArray *modules; /* const struct module; the program is first */
    GArray *allocators; /* struct allocator */
    /* The programs' main one, with the coverage and the notes of all. It has no label. */
    struct allocator allocator;
    GPtrArray *remarks; /* strings: other warnings about the figures */
    GPtrArray *hints;   /* those of them that are only about the names in stacks */
    GArray *missing;    /* struct missing_process */
    struct totals totals;
    struct kernel_totals kernel;
    struct cpu_totals cpu;
    GPtrArray *stacks[STACK_KINDS]; /* struct stack, ranked */
    GArray *size_classes;           /* struct size_range, by size */
    GArray *locks;                  /* struct lock, by time */
    GArray *threads;                /* struct thread_group, by time */
    GArray *timeline;               /* struct waits, from the start of the run */
    uint64_t interval_ns;
    GArray *findings; /* struct finding */
    bool release_stack;
    uint64_t deferred_frees;
    enum sort_key sort;
    bool has_several_programs; /* as of report_rank() */

    /* For merge.c: the stacks by their stack_key(), and the detail of those keys. */
    GHashTable *stack_index;
    enum key_detail detail;
};

/* The domain of every GError from here. Its message names the file, the cause and the cure. */
#define REPORT_ERROR g_quark_from_static_string("heapjam-report")

/* Sets such an error, and returns false. */
bool set_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* An empty report, of no process. Its arrays own their stacks and commands. */
struct report *report_new(void);
void report_free(struct report *report);

/* Adds an interned string to the remarks and the hints, unless it is NULL. */
void report_add_hint(struct report *report, const char *hint);

/* Makes the coverage partial at most, and adds the sentence to its note. */
void report_add_gap(struct report *report, const char *gap);

/* The same for processes that have no name to be left out by. */
void report_add_untraced(struct report *report, const char *gap);

#define UNTRACED_CHILDREN                                                                          \
    "Its child processes were busy, and were not traced. Add --tree to trace them too."

/* Each sets both `ending` and `ending_name`. No name stands for an exit. */
void process_set_ending(struct process *process, enum process_ending ending);
void process_set_ending_by_name(struct process *process, const char *name);

struct stack *stack_new(enum stack_kind kind, const char *operation);
void stack_free(struct stack *stack);

static inline struct waits stack_waits(const struct stack *stack)
{
    return (struct waits){stack->count, stack->wait_ns};
}

static inline void waits_add(struct waits *sum, struct waits more)
{
    saturated_add(&sum->count, more.count);
    saturated_add(&sum->wait_ns, more.wait_ns);
}

static inline uint64_t waits_by_key(struct waits waits, enum sort_key key)
{
    return key == SORT_WAIT ? waits.wait_ns : waits.count;
}

/* A key that is equal for stacks with the same kind, operation, call and frames, and except with
 * KEY_FUNCTIONS the same program. */
GBytes *stack_key(const struct stack *stack, enum key_detail detail);

/* A table whose keys are GBytes, which it owns. */
GHashTable *bytes_table_new(void);

/* The item of `array` that has this key, which it takes. If there is none yet, it appends one that
 * is all zero. `index` is a bytes_table_new() for this array alone. */
void *array_item_with_key(GArray *array, GHashTable *index, GBytes *key);

/* An empty array, whose new items are all zero. */
#define array_new(type) g_array_new(FALSE, TRUE, sizeof(type))
void *array_append_zeroed(GArray *array);

/* Which process a report is of, and which part of its life.
 *
 * A process is known by its host, its pid and the time at which its tracing began. A snapshot
 * covers its life from then on. A window starts later, by its `window_offset_ns`. */

/* The file name that it was started under, or "". It is not an interned string. */
const char *process_program(const struct process *process);

/* The file name of its script, or else of its program, as an interned string. */
const char *process_name(const struct process *process);

/* Sets `script` from the command. */
void process_find_script(struct process *process);

/* The name that all of the report's processes have, or NULL. */
const char *report_only_program(const struct report *report);

/* False if a start is unknown. */
bool process_is_same(const struct process *one, const struct process *other);

/* Where the covered time ends, counted from when tracing began. */
uint64_t process_end_offset_ns(const struct process *process);

/* The process of a report that has only one; else NULL. */
struct process *report_only_process(const struct report *report);

bool reports_are_of_one_process(const struct report *one, const struct report *other);

/* Whether it leaves out the start of every process. */
bool report_is_window(const struct report *report);

/* By the wall clock. Both are 0 if no start is known. */
uint64_t report_start_ns(const struct report *report);
uint64_t report_end_ns(const struct report *report);

/* The waiting within the covered time: with unfinished waits, and without what came before. */
uint64_t report_waiting_ns(const struct report *report);

/* A merged report lists a process once for each separate part of its life. */
struct process_count {
    guint processes; /* different ones */
    uint64_t threads;
    bool overlaps; /* some time of one process is covered twice */
};

struct process_count report_count_processes(const struct report *report);

static inline const struct process *report_process_at(const struct report *report, guint index)
{
    return &g_array_index(report->processes, struct process, index);
}

/* fields.c: The table of a report's fields. It drives loading a capture, merging, subtracting and
 * JSON, so a new counter is a member of its struct and a row there. */

enum field_type {
    FIELD_STRING,
    FIELD_VARIABLES, /* a string with one NAME=VALUE a line, which is an object in JSON */
    FIELD_BOOL,
    FIELD_U32,
    FIELD_U64,
    FIELD_STRINGS, /* a GPtrArray */
    FIELD_STRUCT,
    FIELD_LIST,    /* a GArray of structs */
    FIELD_SPECIAL, /* holds the place of a JSON member that has code of its own */
};

/* What becomes of a field when two items are added up. */
enum field_rule {
    RULE_FIRST,   /* it stays as it is in the first */
    RULE_KEY,     /* it tells the items of a list apart */
    RULE_SUM,     /* a counter, which a window subtracts. Lists are joined, and structs added */
    RULE_GAUGE,   /* added too, but a window has its latest value */
    RULE_MAXIMUM, /* for a bool, whether either is true */
    RULE_COMMON,  /* 0 or NULL unless both have the same */
};

enum {
    FIELD_REQUIRED = 1,     /* in JSON */
    FIELD_ZERO_IS_NULL = 2, /* in JSON */
    FIELD_RANKS = 4,        /* its list is in descending order of it */
    FIELD_LOADED = 8,       /* from a capture's tallies: their `sum`, or their longest event */
    FIELD_STACKLESS = 16,   /* only from those that have no stack */
};

/* A table is in the order of the JSON members, and ends with a row that has no name. */
struct field {
    const char *name; /* in JSON */
    size_t offset;
    enum field_type type;
    enum field_rule rule;
    unsigned flags;
    unsigned only; /* if set, only some items have it: a bit for each of their enum stack_kind */
    enum sum sum;
    const struct field *fields; /* of a struct, or of a list's items */
    size_t item_bytes;
};

extern const struct field report_fields[], process_fields[], process_totals_fields[],
    allocator_fields[], totals_fields[], kernel_fields[], kernel_calls_fields[], cpu_fields[],
    stack_fields[], size_range_fields[], lock_fields[], thread_group_fields[], finding_fields[],
    waits_fields[], module_fields[], frame_fields[];

/* `kinds` has the item's bit. It is 0 for a report's main allocator, and ~0 in other lists. */
static inline bool field_applies(const struct field *field, unsigned kinds)
{
    return !field->only || field->only & kinds;
}

static inline void *field_place(const struct field *field, const void *item)
{
    return (char *)item + field->offset;
}

/* For a number or a bool. */
uint64_t field_get(const struct field *field, const void *item);
void field_set(const struct field *field, void *item, uint64_t value);

/* Create and free an item's arrays. */
void fields_init(const struct field *fields, void *item);
void fields_clear(const struct field *fields, void *item);

void fields_add(const struct field *fields, void *into, const void *from);
void fields_add_tally(const struct field *fields, void *into, const struct capture_tally *tally,
                      enum stack_kind kind);

/* Subtracts the counters of the item and its structs, and none in its lists. */
void fields_subtract(const struct field *fields, void *now, const void *before);

/* Equal for items with the same keys. */
GBytes *fields_key(const struct field *fields, const void *item);

/* Adds up the items with the same keys, of which the first gives the other fields. Then orders them
 * by their FIELD_RANKS field, and else by their keys. */
void list_rank(const struct field *fields, GArray *list);

/* stack_lists.c: What sets the lists of stacks apart. Ranking, `diff`, `top` and every format go by
 * this table. */

struct stack_list {
    const char *member; /* in JSON */
    const char *name;   /* in the page's address */

    /* Offsets in struct report, or 0 for none. */
    size_t totals; /* the struct that its tallies are added to */
    const struct field *totals_fields;
    struct waits_offsets {
        size_t count, ns;
    } whole, stackless;
    size_t measured; /* a bool that is false if events may have gone unseen */

    bool by_time;     /* whatever the report is sorted by */
    bool is_of_waits; /* its time is waiting for locks; `top` shows the others below such a list */
    bool is_cause; /* its time is that of other threads' waits, and its count no part of theirs */

    const char *event, *events_title; /* "wait", "Waits" */
    const char *title;
    const char *prefix, *figures; /* of a stack in text; see document_stack_figures() */
    const char *folded_root;      /* NULL to leave the list out */
    const char *pprof_types[3];   /* for its count, time and returned bytes, as far as it has any */
    struct {
        const char *id, *button, *hint, *root, *time;
    } page;
    struct {
        const char *noun, *threads;
    } diff;
    struct {
        char key; /* that goes to the list, and back */
        const char *name, *rate, *call, *bytes, *stack, *idle, *idle_unseen;
    } top;
};

extern const struct stack_list stack_lists[STACK_KINDS];

/* What the list's shares are of: all the waits, system calls or samples. */
struct waits report_events(const struct report *report, enum stack_kind kind);

/* The events that have no stack. Those of holders are not counted. */
struct waits report_unattributed(const struct report *report, enum stack_kind kind);

bool report_measures(const struct report *report, enum stack_kind kind);

/* What the list is ranked by. */
enum sort_key report_sort_key(const struct report *report, enum stack_kind kind);

/* timeline.c: A report's waits over time, in a bounded number of equal intervals. */

/* Adds waits at a time since the report's start. If the intervals don't reach that far, their
 * length is doubled until they do. The report's interval_ns must not be 0. */
void timeline_add(struct report *report, uint64_t moment_ns, struct waits waits);

/* The same for waits that are known only to lie between two times: it spreads them evenly. */
void timeline_spread(struct report *report, uint64_t start_ns, uint64_t end_ns, struct waits waits);

/* Adds the timeline of `from`, aligned by the wall clock. Call it before adding the processes. */
void timeline_merge(struct report *into, const struct report *from);

/* From the report's start to its end, which comes within the last interval. */
double timeline_length_ns(const struct report *report);

/* The threads that waited on average in these intervals, as far as the report reaches. */
double timeline_threads_waiting(const struct report *report, guint first, guint count);

/* merge.c: Adds stacks, or a whole report, to a report. Its lists may then hold a name twice, until
 * report_rank(). */

/* Takes ownership of `stack`, which has frames but no figures yet, and returns the report's stack
 * with that key. If the report had one already, `stack` is freed. */
struct stack *report_adopt_stack(struct report *report, struct stack *stack);

/* Adds the stack's figures to the report's stack with the same key, which is created if need be. */
void report_add_stack(struct report *report, const struct stack *stack);

/* Adds up the stacks whose frames have been changed, and are now equal. */
void report_regroup_stacks(struct report *report);

/* Adds `from` to `into`, matching stacks, locks and threads by name. Rank the result afterwards. */
void report_merge(struct report *into, const struct report *from);

/* A new report with everything but the findings. */
struct report *report_copy(const struct report *report);

/* Removes the stacks whose count is 0. Rank the result afterwards. */
void report_drop_empty_stacks(struct report *report);

#endif
