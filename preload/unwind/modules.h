/* From an address to its module, without the loader's lock: dlclose() calls free() under it. */
#ifndef PRELOAD_UNWIND_MODULES_H
#define PRELOAD_UNWIND_MODULES_H

#include "collector/collector.h"
#include "preload/loader/object.h"

struct module {
    struct object object;
    unsigned index;    /* in the capture; 0 if it found no room */
    bool is_permanent; /* loaded with the program, and so never unloaded */
};

/* At startup, and when recording begins. */
void modules_start(void);
void modules_forget_on_fork(void);

/* Finds the module at an address and enters it in the capture, or returns NULL. What was found
 * under another `epoch` is not trusted; 0 trusts nothing. One thread at a time. */
const struct module *module_at(struct collector *collector, uintptr_t address, uint64_t epoch);

/* Whether the loader can tell at little cost that a file is loaded at the address. */
bool module_is_known_at(uintptr_t address);

#endif
