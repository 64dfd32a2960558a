/* Finds a module's ELF files. Its path is untrusted, as is every path inside a file, so only
 * regular files are opened and their build id or checksum must match. The caller releases the
 * results with elf_end(). */
#ifndef REPORT_SYMBOLS_FILES_H
#define REPORT_SYMBOLS_FILES_H

#include <elfutils/libdw.h>

#include "report/model/intern.h"
#include "report/symbols/options.h"

/* The module's own file. If that was replaced, the old one may still be reachable through
 * /proc/PID. */
Elf *file_find_code(const struct module *module, uint32_t pid);

/* The separate debug file, by build id, debug link or debuginfod. `code` may be NULL. */
Elf *file_find_debug(const struct module *module, Elf *code,
                     const struct symbolizer_options *options, char **path);

/* The .gnu_debugaltlink file, to which dwz moves common entries. `path` is that of `dwarf`'s
 * file. */
Elf *file_find_alt_debug(Dwarf *dwarf, const char *path, const struct module *module,
                         const struct symbolizer_options *options);

bool file_has_section(Elf *elf, const char *name);

/* An interned string in hexadecimal, or NULL if there are no bytes. */
const char *build_id_text(const uint8_t *bytes, size_t size);

#endif
