/* Loads reports for a user who is waiting: with debuginfod if DEBUGINFOD_URLS is set, and with a
 * line of progress on stderr if that is a terminal and the symbols take long. */
#ifndef REPORT_COMMANDS_LOADER_H
#define REPORT_COMMANDS_LOADER_H

#include "report/report.h"

struct loader;

struct loader *loader_new(void);
void loader_free(struct loader *loader);

/* As report_load(), and "-" is standard input. The line of progress is gone when it returns. */
struct report *loader_load(struct loader *loader, const char *path, GError **error);

/* Shows no more progress, because the screen is in other use. */
void loader_hide_progress(struct loader *loader);

#endif
