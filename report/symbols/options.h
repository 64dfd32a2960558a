/* How symbols are looked up. */
#ifndef REPORT_SYMBOLS_OPTIONS_H
#define REPORT_SYMBOLS_OPTIONS_H

#include <stdbool.h>

/* The strings must outlive the symbolizer. */
struct symbolizer_options {
    /* The traced process's root folder, or a copy of it; NULL for this machine's. Paths and
     * symbolic links are resolved inside it. A file with a build id is looked for outside too. */
    const char *sysroot;
    /* Folders with unstripped programs and debug files, ended by NULL. May be NULL. */
    const char *const *debug_dirs;
    /* Fetch missing debug files from the servers in DEBUGINFOD_URLS, if that is set. */
    bool debuginfod;
    /* Name libc's functions but not its lines. Every stack ends in libc, whose installed debug file
     * takes longer to decompress than all the rest of a usual report. */
    bool skip_libc_lines;
    /* Called before a module's symbols are read, and often while that goes on. May be NULL. */
    void (*progress)(const char *module_path, void *context);
    void *context;
};

#endif
