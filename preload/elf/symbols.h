/* Looking up the dynamic symbols of loaded objects, as safely as object.h says. */
#ifndef PRELOAD_ELF_SYMBOLS_H
#define PRELOAD_ELF_SYMBOLS_H

#include "preload/elf/object.h"

/* The indices of the hashed symbols that could have this name. */
struct range object_symbol_candidates(const struct object *object, const char *name);

/* A symbol that the object defines, in its default version, or NULL. */
ElfW(Sym) * object_symbol(const struct object *object, const char *name);
void *object_find(const struct object *object, const char *name);

/* The name of a symbol's version, or NULL if it has none or is NULL. */
const char *object_symbol_version(const struct object *object, const ElfW(Sym) * symbol);

/* What the loader would bind a call of name@version to, or NULL. With no version: object_find(). */
void *object_find_version(const struct object *object, const char *name, const char *version);

/* Searches the objects after `after`, or all of them if that is NULL, at times when object_next()
 * may be called. Returns the address, and fills `owner` unless that is NULL. */
void *objects_find(const char *name, const struct object *after, struct object *owner);

#endif
