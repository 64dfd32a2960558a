/* What the heapjam program knows of each allocator, and the settings that may cure its trouble. */
#ifndef REPORT_ALLOCATORS_ALLOCATORS_H
#define REPORT_ALLOCATORS_ALLOCATORS_H

#include <string.h>

#include "report/model/model.h"

/* remedy.c: What is known of an allocator's trouble, and the settings that may cure it. */

#define MIB (UINT64_C(1) << 20)
#define HUGE_PAGES_FROM_BYTES (8 * MIB) /* less memory spans too few of them */

struct allocator_descriptor;

struct symptoms {
    struct allocator allocator;
    const struct allocator_descriptor *descriptor;
    const struct process *process; /* the one that had most threads */
    bool is_local;                 /* it ran on this machine, so what is installed here counts */
    bool is_main;                  /* the allocator is that of malloc() */
    uint64_t peak_resident_bytes, page_bytes;
    bool cached_sizes_wait;  /* much of the waiting is for sizes that a thread cache takes */
    uint64_t uncached_bytes; /* the top of the size class above the cache that waited most, or 0 */
    bool has_aligned_blocks; /* much of the memory that it got from the kernel was for those */
    bool has_large_blocks;   /* much of its time went to blocks that no thread cache takes */
    bool has_sparse_blocks;  /* little of the memory that it gave back had been touched */
    bool returns_by_design;  /* it would give that memory back with its default settings too */
    GPtrArray *returns;      /* struct stack: those that gave back much memory, the most first */
};

/* A setting that is in force, or `fallback` if it is unknown. */
int64_t symptoms_setting(const struct symptoms *symptoms, const char *key, int64_t fallback);

/* Adds a setting that the library did not note. */
void symptoms_assume(struct symptoms *symptoms, const char *key, int64_t value);

/* A variable in the process's environment, or "". */
const char *symptoms_variable(const struct symptoms *symptoms, const char *variable);

/* A file of this machine's, or "" if the process ran on another. */
const char *symptoms_file(const struct symptoms *symptoms, const char *path);

/* An arena for each thread, and no fewer than the default. 0 if no threads have to share one. */
unsigned symptoms_arenas_wanted(const struct symptoms *symptoms);

bool stack_is_of_main_thread(const struct stack *stack);

/* The mean of the bytes that a stack's system calls gave back. */
uint64_t returned_bytes_per_call(const struct stack *calls);

/* A few environment variables that may make a program faster, or a change to the program. */
struct remedy {
    const char *name;
    char **settings; /* NAME=VALUE, to be added to the environment; ended by NULL */
    /* What it is added to, one NAME=VALUE a line; NULL for heapjam's own environment. */
    const char *environment;
    const char *override; /* what to do instead, if something overrides one of the settings */
    const char *advice, *memory; /* interned sentences: what to do, and what memory it costs */
};

struct remedy remedy_new(const char *name, const char *environment);
void remedy_clear(struct remedy *remedy);

/* Appends a remedy with no settings to an array of struct remedy. The pointer lasts until the next
 * is added. */
struct remedy *remedy_add(GArray *remedies, const struct symptoms *symptoms, const char *name);

void remedy_set(struct remedy *remedy, const char *variable, const char *value);

/* The value that the program would see: the remedy's, or else its environment's, or else "". */
const char *remedy_value(const struct remedy *remedy, const char *variable);

/* Sets "KEY=VALUE" or "KEY:VALUE" in a variable that holds a list of them, and keeps the others. */
void remedy_set_in_list(struct remedy *remedy, const char *variable, const char *separator,
                        const char *item);

/* Notes that the program sets `name` by calling `function`, which wins over the environment. */
void remedy_note_override(struct remedy *remedy, const char *name, const char *function,
                          const char *value);

/* Sets one of the allocator's settings, by its key. */
void remedy_change(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                   uint64_t value);

/* Words the advice as "Try SETTINGS" and `rest`, which ends the sentence. It drops settings of
 * which one is overridden, and does nothing if there are none. */
void remedy_try(struct remedy *remedy, const char *rest, const char *memory);

/* Advises the setting that asks for huge pages, if that would change anything. */
void remedy_try_huge_pages(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                           const char *value);

/* The settings as interned text, one NAME=VALUE a line. NULL if there are none. */
const char *remedy_lines(const struct remedy *remedy);

/* switch.c: The remedy of preloading another allocator. */

/* Sets LD_PRELOAD, whose value is now `preload`. The library is NULL for libc's allocator. */
void remedy_switch(struct remedy *remedy, const struct allocator_descriptor *allocator,
                   const char *library, const char *preload);

enum strength {
    GOOD_AT_SHARING,
    GOOD_AT_CALLS,
    GOOD_AT_KEEPING_PAGES,
};

/* Advises an allocator with that strength. If there is none to preload that is likely to be faster,
 * the remedy gets no settings, and its advice says why. */
void remedy_try_allocator(struct remedy *remedy, const struct symptoms *symptoms,
                          enum strength strength);

/* Everything that the heapjam program knows of one allocator. A new allocator is a file here that
 * defines a descriptor, and a row in table.c. Only `name` is required. */

enum arena_kind {
    ARENA_AUTOMATIC, /* the allocator spreads the threads over those */
    ARENA_OVERSIZE,  /* for the largest blocks of all threads */
    ARENA_MANUAL,    /* the program made it */
};

enum setting_cost {
    COSTS_WORK,   /* in every call */
    COSTS_LOCKS,  /* and work, for the blocks that a thread cache would take */
    COSTS_KERNEL, /* by giving memory back */
};

/* A range of values that the allocator's manual calls slow. */
struct costly_setting {
    const char *key;
    int64_t min, max;
    const char *usual; /* the default, as it is written */
    enum setting_cost cost;
    const char *effect;         /* a phrase that follows the setting */
    const char *since, *before; /* the versions that have it, or NULL */
};

typedef void advisor(struct remedy *remedy, const struct symptoms *symptoms);

struct allocator_descriptor {
    const char *name;  /* the same as its probe's in the library */
    bool is_libc;      /* a program uses it unless another is linked or preloaded */
    bool has_one_lock; /* for all threads, and no thread caches: any other allocator is faster */
    bool supports_release_stack;
    const char *loader; /* of a libc that is not the system's own */

    /* For `run --allocator` and `tune` to preload it. */
    const char *sonames[3]; /* the preferred one first; ended by NULL */
    const char *package;    /* Debian's */

    /* Fills in what the library could not ask it for, from the process's environment. */
    void (*infer_settings)(struct symptoms *symptoms);
    /* Sets the variable for a setting, in the one way that findings and `tune` both spell it. */
    void (*set)(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                const char *value);
    const char *arenas_key;                       /* of the setting for their number */
    const struct costly_setting *costly_settings; /* ended by a row with no key */
    const char *variable_prefix;                  /* of the variables that configure it */
    /* What kind of arena has this number. Without the hook, all are automatic. */
    enum arena_kind (*arena_kind)(const struct symptoms *symptoms, uint32_t arena);
    /* The finding that memory returned by a stack is evidence for. Without the hook, it goes by
     * the call. */
    enum finding_kind (*return_kind)(const struct symptoms *symptoms, const struct stack *calls);
    /* What a long holder that made no system call was doing, as a phrase; or NULL. It
     * may advise. */
    const char *(*explain_hold)(struct remedy *remedy, const struct symptoms *symptoms,
                                const struct stack *holder);

    /* For the findings. Each leaves the remedy without advice if no setting can help. They are for
     * caching blocks of `uncached_bytes`; for caching more of the smaller ones; for keeping the
     * memory of `returns`; for fewer page faults; and for more locks in each arena. */
    advisor *advise_larger_blocks_cached, *advise_more_blocks_cached, *advise_keeping_memory,
        *advise_huge_pages, *advise_more_locks;

    /* For `tune`: adds the settings that are worth timing beside those of the findings, the mildest
     * first. Here and above, a remedy must override whatever in the environment would defeat it. */
    void (*add_remedies)(GArray *remedies, const struct symptoms *symptoms);
    /* For a switch to this allocator: undoes the user's settings for it. */
    void (*restore_defaults)(struct remedy *remedy);

    /* The start of its other names for malloc() and the rest. */
    const char *alias_prefix;
    /* A symbol that every copy of it defines. What comes before it in a program's symbol table is
     * the prefix of that copy's public functions. */
    const char *marker_symbol;
    /* Recognises its internal functions in a stack. Returns OP_NONE for any other function, the
     * operation if the function shows it, and else OP_INTERNAL. `file` and `prefix` may be NULL. */
    unsigned (*frame_operation)(const char *function, const char *file, const char *prefix);
};

/* Helpers for the descriptors. */

/* A function that can be an allocator's outermost frame, because an entry point jumps to it or libc
 * calls it. */
struct internal_function {
    const char *name;
    unsigned operation;
};

/* Searches a table that ends with a row with no name. Returns OP_NONE if `name` is not in it. */
static inline unsigned internal_function_operation(const struct internal_function *table,
                                                   const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->operation;
}

#define MEMORY_OF_MORE_ARENAS "More arenas use more memory, as each keeps free blocks of its own."
#define MEMORY_OF_NONE "It costs no memory."
#define MEMORY_OF_KEEPING                                                                          \
    "Resident memory stays near its peak, instead of falling when the program needs less."

static inline uint64_t power_of_two_from(uint64_t bytes)
{
    return UINT64_C(1) << MIN(g_bit_storage(MAX(bytes, 2) - 1), 62);
}

/* False if `version` is NULL or empty. */
static inline bool version_at_least(const char *version, const char *least)
{
    return version && strverscmp(version, least) >= 0;
}

/* `name` itself unless it starts with `prefix`, which may be NULL. */
static inline const char *without_prefix(const char *prefix, const char *name)
{
    return prefix && strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

/* libraries.c: What can go in LD_PRELOAD: heapjam's own libraries, and allocators. Callers free the
 * strings. */

/* The path of libheapjam.so or libheapjam-release-stack.so, found from this program's path. */
char *library_find_own(bool release_stack, GError **error);
char *library_find_named(const char *name, GError **error); /* any of heapjam's own */

/* The libunwind that heapjam was built for. The file may be missing. */
char *library_find_libunwind(void);

/* Takes a known allocator's name, a path or a soname, for a program with that libc. Returns what to
 * put in LD_PRELOAD, which works from any directory. */
char *library_find_allocator(const char *name, const struct allocator_descriptor *libc,
                             GError **error);

/* What to install: "the package libjemalloc2". An interned string. */
const char *package_words(const struct allocator_descriptor *allocator,
                          const struct allocator_descriptor *libc);

/* Whether LD_PRELOAD can hold this path: it splits at spaces and colons, and expands "$". */
bool preload_accepts_path(const char *path);

enum preload_filter {
    WITHOUT_HEAPJAM,
    WITHOUT_HEAPJAM_OR_ALLOCATORS,
};

/* A value for LD_PRELOAD: `first`, and then what the filter leaves of its present value. Either may
 * be NULL. */
char *preload_list(const char *first, const char *present, enum preload_filter filter);
bool preload_has_allocator(const char *present);

/* table.c: The allocators that heapjam knows. */

extern const struct allocator_descriptor glibc_descriptor, musl_descriptor;

/* In the order in which `tune` tries them; ended by NULL. */
extern const struct allocator_descriptor *const known_allocators[];

/* Never NULL: any other name, such as "glibc+jemalloc", gets a descriptor with no hooks. */
const struct allocator_descriptor *allocator_descriptor_named(const char *name);

/* "jemalloc, tcmalloc" and so on: those that can be preloaded by name. An interned string. */
const char *preloadable_allocator_names(void);

/* GLIBC_TUNABLES is none of these, as it has other settings too. */
bool variable_configures_allocator(const char *variable);

#endif
