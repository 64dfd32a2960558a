/* Downloads debug files from the servers in DEBUGINFOD_URLS. */
#ifndef REPORT_SYMBOLS_DEBUGINFOD_H
#define REPORT_SYMBOLS_DEBUGINFOD_H

#include "report/model/intern.h"
#include "report/symbols/options.h"

/* Returns the path of a downloaded debug file, to be freed, or NULL. */
char *debuginfod_fetch(const char *build_id, const struct module *module,
                       const struct symbolizer_options *options);

#endif
