/* A module's ELF symbols. Names point into the ELF files, which must outlive the table. */
#ifndef REPORT_SYMBOLS_SYMTAB_H
#define REPORT_SYMBOLS_SYMTAB_H

#include <gelf.h>
#include <stdbool.h>

#include "report/symbols/spans.h"

struct symtab;

/* Either file may be NULL. */
struct symtab *symtab_new(Elf *code, Elf *debug);
void symtab_free(struct symtab *symtab);

/* The function whose size covers the address, with its name as the item, or NULL. */
const struct span *symtab_at(const struct symtab *symtab, uint64_t address);

/* The address of the one function that the linker would give this name, or 0. */
uint64_t symtab_lookup(struct symtab *symtab, const char *name);

/* The shortest name of a function or variable that has this ending, or NULL. */
const char *symtab_ending_in(const struct symtab *symtab, const char *ending);

/* A new set of the names that the file offers to other modules. */
GHashTable *file_exports(Elf *code);

#endif
