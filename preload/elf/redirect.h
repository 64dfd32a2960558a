/* Making other objects call us where symbol interposition can't, or would reach too far.
 * They are for one thread at a time, and each returns 0 or -errno. */
#ifndef PRELOAD_ELF_REDIRECT_H
#define PRELOAD_ELF_REDIRECT_H

#include "preload/elf/imports.h"

/* Points that object's calls, and nobody else's, at `target`. -ENOENT if it makes none. */
int redirect_import(const struct object *object, const char *name, void *target);

/* Points all of an object's calls of functions that `owner` defines at the owner's own. */
void redirect_imports_to(const struct object *object, const struct object *owner);

struct redirection {
    const char *name;
    void *target;
    void **original; /* receives the owner's own function, if it has one */
};

/* Points the owner's dynamic symbols at the targets, for objects loaded so far and later ones.
 * The owner's own calls keep going straight to its functions. In a host that is already running, it
 * only finds the originals, and does the next. */
int redirect_exports(const struct object *owner, const struct redirection *list, size_t count);

/* The same, for functions whose address nobody compares. A running host may keep the targets'. */
int redirect_everywhere(const struct object *owner, const struct redirection *list, size_t count);

/* Points the slots that lead to the originals at the targets, in all loaded objects but `owner`. */
int redirect_callers(const struct object *owner, const struct redirection *list, size_t count);

struct call_redirection {
    const void *function;
    void *target;
};

/* Points the direct calls of these functions, and jumps to them, that lie in `code` at the targets.
 * Returns how many it changed, or -errno. */
int redirect_calls(const struct object *object, struct range code,
                   const struct call_redirection *list, size_t count);

/* Overwrites the start of a function with a jump. The function can never run again. Only for a
 * host with one thread. */
int redirect_code(const struct object *owner, void *function, void *target);

#endif
