/* Finds a module's ELF files. Its path is untrusted, as is every path inside a file, so only
 * regular files are opened and their CPU, and build id or checksum, must match. */
#ifndef REPORT_SYMBOLS_FILES_H
#define REPORT_SYMBOLS_FILES_H

#include <elfutils/libdw.h>

#include "report/symbols/debug_dirs.h"
#include "report/symbols/options.h"

struct file_search {
    const struct module *module;
    unsigned machine; /* that its files must be for; EM_NONE if only the build id is known */
    const struct symbolizer_options *options;
    struct debug_dirs *debug_dirs;
    const char *process_root; /* "/proc/PID/root", or NULL */
    const char *process_exe;  /* likewise */
};

struct found_file {
    Elf *elf;         /* NULL if there is none; the caller releases it with elf_end() */
    const char *root; /* see root_open() */
    const char *path; /* within that, without links */
};

/* The module's own file. If that was replaced, the old one may still be reachable through
 * /proc/PID. */
struct found_file file_find_code(const struct file_search *search);

/* The separate debug file, by build id, debug link or debuginfod: the first that has DWARF, or else
 * one with a symbol table if `code`, which may be NULL, has none. */
struct found_file file_find_debug(const struct file_search *search, Elf *code);

/* The .gnu_debugaltlink file, to which dwz moves common entries. `dwarf` is that of `from`. */
struct found_file file_find_alt_debug(const struct file_search *search, Dwarf *dwarf,
                                      struct found_file from);

#endif
