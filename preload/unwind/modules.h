/* From an address to its module, without the loader's lock: dlclose() calls free() under it. */
#ifndef PRELOAD_UNWIND_MODULES_H
#define PRELOAD_UNWIND_MODULES_H

#include "collector/collector.h"
#include "preload/elf/object.h"

struct module {
    struct object object;
    unsigned index;    /* in the capture; 0 if it found no room */
    bool is_permanent; /* loaded with the program, and so never unloaded */
};

/* At startup, with the last object in the loader's list that is certain to stay. */
void modules_start(const struct link_map *last);
const struct link_map *modules_last_permanent(void);

/* For a new table. As with module_at(), one thread at a time. */
void modules_forget(void);

/* When recording begins. */
void modules_zero_on_fork(void);

/* Whether it was loaded with the program; and the first that wasn't, or NULL. Safe anywhere. */
bool module_is_permanent(const struct link_map *wanted);
const struct link_map *modules_first_opened(void);

/* Finds the module at an address and adds it to the capture, or returns NULL. A module that can be
 * unloaded is looked up again when `epoch` has changed, and always if it is 0. One thread at a
 * time. */
const struct module *module_at(struct collector *collector, uintptr_t address, uint64_t epoch);

/* Whether the loader can tell at little cost that a file is loaded at the address. */
bool module_is_known_at(uintptr_t address);

#endif
