/* --debug-dir and --sysroot, for every subcommand that names stacks. */
#ifndef REPORT_COMMANDS_SYMBOL_PLACES_H
#define REPORT_COMMANDS_SYMBOL_PLACES_H

#include "report/commands/command.h"
#include "report/symbols/options.h"

extern struct symbol_settings {
    GPtrArray *debug_dirs;
    const char *sysroot;
} symbol_settings;

/* Rows for a table of options. */
/* clang-format off */
#define DEBUG_DIR_OPTION \
    {"debug-dir", 0, "DIR", \
     "look for unstripped programs and debug files in DIR, by build id; may be repeated", \
     .list = &symbol_settings.debug_dirs, .is_folder = true}
#define SYSROOT_OPTION \
    {"sysroot", 0, "DIR", "look for the traced program's files under DIR, as its root folder", \
     .text = &symbol_settings.sysroot, .is_folder = true}
/* clang-format on */

/* What those options gave, for input_reader_new(). */
const struct symbolizer_options *symbol_places(void);

#endif
