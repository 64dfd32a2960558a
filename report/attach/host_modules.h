/* A target's modules, as its loader has them in memory. Their files may be gone, and aren't read.
 */
#ifndef REPORT_ATTACH_HOST_MODULES_H
#define REPORT_ATTACH_HOST_MODULES_H

#include <elf.h>

#include "report/attach/target.h"

struct host_module {
    const struct target *target;
    const char *path; /* of its mappings */
    uint64_t bias, dynamic;
    bool is_program, is_libc, is_loader;
    bool is_permanent; /* it came with the program, and can't be unloaded */
    uint64_t symbols, strings, gnu_hash, sysv_hash, versions;
    struct range relocations[2]; /* those that name a symbol; the second are the PLT's */
};

/* In load order, as struct host_module; empty if the target has no such loader. The target's
 * mappings are read again. The caller unrefs it. */
GArray *host_modules_read(struct target *target);

struct host_symbol {
    const struct host_module *module; /* NULL if there is no such symbol */
    uint64_t address;
    unsigned type;
    bool has_version;
};

/* The first definition among the permanent ones. */
struct host_symbol host_modules_find(const GArray *modules, const char *name);

/* A word that the loader sets to the address of a symbol. */
struct host_import {
    uint64_t slot;
    char name[32]; /* cut short if it is longer */
    bool is_in_plt, is_function, is_defined;
};

/* The caller unrefs each array. The second is of Elf64_Phdr, and has the loaded segments. */
GArray *host_module_imports(const struct host_module *module);
GArray *host_module_segments(const struct host_module *module);

#endif
