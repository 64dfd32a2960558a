/* Everything that the heapjam program knows of one allocator. A new allocator is a file here that
 * defines a descriptor, and a row in table.c. Only `name` is required. */
#ifndef REPORT_ALLOCATORS_DESCRIPTOR_H
#define REPORT_ALLOCATORS_DESCRIPTOR_H

#include <string.h>

#include "report/allocators/remedy.h"

enum arena_kind {
    ARENA_AUTOMATIC, /* the allocator spreads the threads over those */
    ARENA_OVERSIZE,  /* for the largest blocks of all threads */
    ARENA_MANUAL,    /* the program made it */
};

typedef void advisor(struct remedy *remedy, const struct symptoms *symptoms);

struct allocator_descriptor {
    const char *name; /* the same as its probe's in the library */
    bool is_libc;     /* a program uses it unless another is linked or preloaded */
    bool supports_release_stack;

    /* For `run --allocator` and `tune` to preload it. */
    const char *sonames[3]; /* the preferred one first; ended by NULL */
    const char *package;    /* Debian's */

    /* Fills in limits that the library could not ask it for, from the process's environment. */
    void (*infer_limits)(struct symptoms *symptoms);
    /* What kind of arena has this number. Without the hook, all are automatic. */
    enum arena_kind (*arena_kind)(const struct symptoms *symptoms, uint32_t arena);
    /* The finding that a stack's releases are evidence for. Without the hook, it goes by the call.
     */
    enum finding_kind (*release_kind)(const struct stack *release);
    /* What a long holder that made no system call was doing, as a phrase; or NULL. It may advise.
     */
    const char *(*explain_hold)(struct remedy *remedy, const struct symptoms *symptoms,
                                const struct stack *holder);

    /* For the findings. Each leaves the remedy without advice if no setting can help. They are for
     * `arenas` in all; for caching blocks of `uncached_bytes`; for caching more of the smaller
     * ones; and for keeping the memory of `releases`. */
    void (*advise_more_arenas)(struct remedy *remedy, const struct symptoms *symptoms,
                               unsigned arenas);
    advisor *advise_larger_blocks_cached, *advise_more_blocks_cached, *advise_keeping_memory;

    /* For `tune`: adds the settings that are worth timing beside those of the findings, the mildest
     * first. Here and above, a remedy must override whatever in the environment would defeat it. */
    void (*add_remedies)(GArray *remedies, const struct symptoms *symptoms);
    /* For `tune`, when it switches to this allocator: undoes the user's settings for it. */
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

#endif
