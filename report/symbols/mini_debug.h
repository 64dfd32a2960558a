/* .gnu_debugdata: a compressed symbol table that Fedora and its relatives leave in stripped files.
 */
#ifndef REPORT_SYMBOLS_MINI_DEBUG_H
#define REPORT_SYMBOLS_MINI_DEBUG_H

#include <libelf.h>

/* Returns the ELF file in that section, or NULL. The caller frees *bytes, after elf_end(). */
Elf *mini_debug_open(Elf *code, void **bytes);

#endif
