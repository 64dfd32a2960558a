/* The stub in a target, and the import slots that lead to it: see collector/common/attach.h. */
#ifndef REPORT_ATTACH_TRIGGERS_H
#define REPORT_ATTACH_TRIGGERS_H

#include "report/attach/image.h"

/* Sets of slots. */
enum {
    /* The allocator's functions in the permanent modules; and the calls that unload a module or
     * install a seccomp filter, which must not pass unseen. */
    TRIGGERS_FIRST = 1,
    /* The same in the other modules and in those without a PLT; and what a built-in allocator
     * calls.
     */
    TRIGGERS_SECOND = 2,
    TRIGGERS_WRAPPED = 4, /* the allocator's functions alone, once they lead to the library */
    TRIGGERS_OUTSIDE = 8, /* common calls, which are rarely made from inside an allocator */
};

struct triggers {
    struct target *target;
    uint64_t stub, data; /* their addresses */
    uint32_t stride;
    bool may_bind[ATTACH_TRIGGERS]; /* a lazy slot would certainly get the target */
    uintptr_t originals[ATTACH_TRIGGERS];
    GArray *slots;
    GHashTable *known_modules; /* the set of their dynamic sections' addresses */
};

/* Finds the stub of an earlier attachment, or writes one. Clear it whatever this returns. */
bool triggers_place(struct triggers *triggers, struct target *target, const GArray *modules,
                    const struct image *image, GError **error);
void triggers_clear(struct triggers *triggers);

/* Finds the slots of modules that are new. That may take long. */
void triggers_add_modules(struct triggers *triggers, const GArray *modules);

/* Points these sets of slots at the stub, and all others away from it. Not while the library is
 * putting its hooks in. */
void triggers_arm(const struct triggers *triggers, unsigned sets);

#endif
