/* The text files of /proc. */
#ifndef REPORT_SYMBOLS_PROC_H
#define REPORT_SYMBOLS_PROC_H

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* The content of /proc/PID/NAME, or "" if it can't be read. The caller frees it. */
char *proc_read(pid_t pid, const char *name);

/* What follows this many words of a line: its end, if it has fewer. */
const char *proc_field(const char *line, unsigned index);
uint64_t proc_number(const char *line, unsigned index);

/* What follows a label in a `status` file, and the first number there: "" or 0 if it is absent. */
const char *status_field(const char *status, const char *label);
uint64_t status_number(const char *status, const char *label);

/* What follows the program's name in a `stat` file, starting with the state; or "". */
const char *stat_fields(const char *stat);

#endif
