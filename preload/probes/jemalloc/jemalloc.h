/* What the files of jemalloc's probe share. */
#ifndef PRELOAD_PROBES_JEMALLOC_JEMALLOC_H
#define PRELOAD_PROBES_JEMALLOC_JEMALLOC_H

#include <limits.h>
#include <stddef.h>

#include "preload/record/record.h"

/* mallctl.c: Calling jemalloc's mallctl(), without the host noticing. */

typedef int mallctl_function(const char *, void *, size_t *, void *, size_t);

/* Call it before the others. */
void jemalloc_control_start(mallctl_function *mallctl);

#define JEMALLOC_READ(name, variable) jemalloc_read(name, &(variable), sizeof(variable))
bool jemalloc_read(const char *name, void *value, size_t size);

void jemalloc_gather_statistics(void);

/* jemalloc gathers its statistics at the first mallctl(), and a host may rely on that. After
 * jemalloc_control_end(), jemalloc_before_host_control() gathers them again for the
 * host's first. */
void jemalloc_control_end(void);
void jemalloc_before_host_control(void);

/* functions.c: The tree behind mallctl(): a name and a handler for each node. Every jemalloc
 * since 3.0 has it, however it was built, so it leads to jemalloc's code where there are no
 * symbols. */

struct jemalloc_nodes {
    const struct jemalloc_node *top; /* the root's children, or NULL */
    size_t count;
    unsigned trees; /* that the object has; the rest is about the last */
};

/* It may read the object's file, as elf.h says. */
struct jemalloc_nodes jemalloc_find_nodes(const struct object *object);

/* The functions below are only for a tree of which this is true. */
bool jemalloc_is_version_5(const struct jemalloc_nodes *nodes);

/* Calls a node's handler, which must be one that only copies a variable. Unlike mallctl(), that
 * takes no lock, doesn't start jemalloc, and leaves the thread no destructor in a library that may
 * be unloaded. `group` is the name before the dot, or NULL. */
#define JEMALLOC_PEEK(nodes, group, name, variable)                                                \
    jemalloc_peek(nodes, group, name, &(variable), sizeof(variable))
bool jemalloc_peek(const struct jemalloc_nodes *nodes, const char *group, const char *name,
                   void *value, size_t size);

/* Finds jemalloc's functions in an object, with or without symbols. One thread at a time. Each may
 * read the object's file, as elf.h says. */

/* malloc_mutex_lock_slow(), or empty. */
struct range jemalloc_find_slow_path(const struct object *object,
                                     const struct jemalloc_nodes *nodes);

/* The stretch of the object that is jemalloc's, or empty. */
struct range jemalloc_find_code(const struct object *object, const struct jemalloc_nodes *nodes);

/* Under any prefix. NULL if it is neither exported nor in the symbol table. */
mallctl_function *jemalloc_find_mallctl(const struct object *object, struct range code);

/* sizes.c: Reads jemalloc 5.3's radix tree, which maps each page of the heap to its block's size
 * class.
 *
 * The tree's shape is fixed when jemalloc is built, by its page size and by the width of an address
 * on the machine that builds it. Debian 12's has two levels for 48 bits, and Debian 13's three for
 * 57. No mallctl() tells the width, so we try each on a block whose class we know. */

#define TREE_NO_CLASS UINT_MAX

struct jemalloc_tree {
    uintptr_t root;
    unsigned height;
    struct {
        unsigned shift, bits; /* of the index, within an address */
    } levels[3];
    unsigned address_bits;
    bool has_wide_leaves; /* the class doesn't fit above a pointer, and has a word of its own */
};

struct jemalloc_tree_facts {
    unsigned page_bits;
    unsigned class_count;
    uintptr_t block; /* any allocated block that isn't of class 0 */
    unsigned block_class;
};

/* Whether `place` starts with a tree that agrees with the facts, and if so its shape. Safe whatever
 * is there, as long as no other thread unmaps memory. */
bool jemalloc_tree_open(struct jemalloc_tree *tree, struct range place,
                        const struct jemalloc_tree_facts *facts);

/* The size class of an allocated block, or TREE_NO_CLASS. Safe under jemalloc's locks. */
unsigned jemalloc_tree_class(const struct jemalloc_tree *tree, uintptr_t block);

/* The sizes of jemalloc's blocks. */

/* Finds jemalloc's map of sizes, given the addresses of arena 0 and of its base. */
void jemalloc_learn_sizes(struct range arena, uintptr_t base);

/* The usable size of an allocated block, or 0. It never changes jemalloc's state for the thread. */
size_t jemalloc_block_size(void *block);

/* Where the tree is not known, lets that ask jemalloc, unless this build checks its callers. */
void jemalloc_allow_size_queries(void);

/* mutexes.c: The hooks on jemalloc's mutex calls. */

/* Hooks those of the allocator's object. `slow_path` is its malloc_mutex_lock_slow(). Returns 0 or
 * -errno. */
int jemalloc_hook_mutexes(const struct allocator *allocator, struct range slow_path);

struct mutex_trace {
    size_t count;
    uintptr_t mutexes[1024];
};

/* Until it is called with NULL, notes each mutex that jemalloc takes on this thread. */
void jemalloc_trace(struct mutex_trace *trace);

/* mutex_names.c: Names for jemalloc's mutexes. Each copy of jemalloc has its own. */

/* Finds where an arena keeps each mutex. Call it from outside jemalloc, after
 * jemalloc_control_start() for this copy, and while no other thread uses that. */
void jemalloc_learn_names(const struct allocator *allocator);

/* A lock_describer. */
void jemalloc_describe(const struct allocator *allocator, struct capture_lock *lock);

#endif
