/* An index of the ELF files in the folders of --debug-dir, at any depth and under any name. */
#ifndef REPORT_SYMBOLS_DEBUG_DIRS_H
#define REPORT_SYMBOLS_DEBUG_DIRS_H

#include "report/model/intern.h"

struct debug_dirs;

/* `folders` is ended by NULL, or is NULL. They are not read before the first question. */
struct debug_dirs *debug_dirs_new(const char *const *folders);
void debug_dirs_free(struct debug_dirs *dirs);

/* The paths of the files with this build id, or NULL. */
const GPtrArray *debug_dirs_find(struct debug_dirs *dirs, const char *build_id);

/* The path of a file that is named as the module's own or its debug file would be, or NULL. */
const char *debug_dirs_named_like(struct debug_dirs *dirs, const struct module *module);

#endif
