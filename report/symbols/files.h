/* Finds the ELF files behind a module. Its path is untrusted, and so is every path that a file
 * names: only regular files are opened, and only those that prove to be the right ones are kept.
 * The caller ends what these functions return with elf_end(). */
#ifndef REPORT_SYMBOLS_FILES_H
#define REPORT_SYMBOLS_FILES_H

#include <elfutils/libdw.h>

#include "report/model/intern.h"
#include "report/symbols/options.h"

/* NULL unless the file is ELF and has this build id. With a NULL id, it must have none. */
Elf *file_open(const char *path, const char *build_id);

/* The module's own file. `pid` may still have it open, though it was replaced. */
Elf *file_find_code(const struct module *module, uint32_t pid);

/* The separate debug file, by build id, debug link or debuginfod. `code` may be NULL. */
Elf *file_find_debug(const struct module *module, Elf *code,
                     const struct symbolizer_options *options, char **path);

/* The file that dwz moved shared entries to. `path` is that of the file that holds `dwarf`. */
Elf *file_find_shared(Dwarf *dwarf, const char *path, const struct module *module,
                      const struct symbolizer_options *options);

bool file_has_section(Elf *elf, const char *name);

/* A shared string in hexadecimal, or NULL if there are no bytes. */
const char *build_id_text(const uint8_t *bytes, size_t size);

#endif
