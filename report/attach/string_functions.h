/* libc's memset() and the like, in a running process. None takes a lock or keeps any state, so a
 * thread can be borrowed inside one. */
#ifndef REPORT_ATTACH_STRING_FUNCTIONS_H
#define REPORT_ATTACH_STRING_FUNCTIONS_H

#include <elfutils/libdwfl.h>

#include "report/attach/target.h"

struct string_functions {
    const struct target *target;
    Dwfl_Module *libc;
    GArray *addresses; /* uint64_t */
};

/* Adds those that the module's slots name. */
void string_functions_find(const struct string_functions *functions, Dwfl_Module *module);

bool string_functions_have(const struct string_functions *functions, uint64_t address);

#endif
