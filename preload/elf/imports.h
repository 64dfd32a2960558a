/* The slots through which a loaded object calls functions by name. As safe as object.h says. */
#ifndef PRELOAD_ELF_IMPORTS_H
#define PRELOAD_ELF_IMPORTS_H

#include "preload/elf/object.h"

/* All zero to go through every slot. */
struct import_cursor {
    const char *wanted;   /* or NULL */
    struct range symbols; /* the indices of those that may have that name */
    unsigned table;       /* in the object's `relocations` */
    size_t offset;
    const char *name; /* of the slot that was last returned */
};

struct import_cursor imports_named(const struct object *object, const char *name);

/* The next relocated word that holds just a symbol's address, or NULL. */
void **import_next(const struct object *object, struct import_cursor *cursor);

/* The first for that name, or NULL. */
void **import_slot(const struct object *object, const char *name);

/* Whether the object uses a function of that name and doesn't define it. */
bool object_imports(const struct object *object, const char *name);

/* The version of it that the object asks for, or NULL. */
const char *import_version(const struct object *object, const char *name);

/* What a call through this address reaches, as far as the object's own functions go; or 0. Any
 * address is safe. */
uintptr_t import_target(const struct object *object, uintptr_t slot);

#endif
