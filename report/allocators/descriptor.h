/* Everything that the heapjam program knows of one allocator. A new allocator is a file here that
 * defines a descriptor, and a row in table.c. Only `name` is required. */
#ifndef REPORT_ALLOCATORS_DESCRIPTOR_H
#define REPORT_ALLOCATORS_DESCRIPTOR_H

#include <string.h>

#include "report/allocators/remedy.h"

struct allocator_descriptor {
    const char *name; /* the same as its probe's in the library */
    bool is_libc;     /* a program uses it unless another is linked or preloaded */
    bool supports_release_stack;

    /* For `run --allocator` and `tune` to preload it. */
    const char *sonames[3]; /* the preferred one first; ended by NULL */
    const char *package;    /* Debian's */

    /* Advice for the findings, as an interned sentence, or NULL if no setting helps. */
    const char *(*advise_more_arenas)(const struct allocator *allocator, uint64_t arenas);
    const char *(*advise_larger_cache)(const struct allocator *allocator, uint64_t block_bytes);
    const char *(*advise_shorter_holds)(const struct allocator *allocator, unsigned operation);

    /* For `tune`: adds the settings that are worth timing, the mildest first. Each must override
     * whatever in the user's environment would defeat it. */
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
