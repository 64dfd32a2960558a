/* The log and the summary that `run` and `attach` end with, as run_settings has them. */
#ifndef REPORT_COMMANDS_RUN_OUTPUT_H
#define REPORT_COMMANDS_RUN_OUTPUT_H

#include <sys/types.h>

#include "report/model/report.h"

/* Checks the paths before tracing, which may be hard to repeat. Returns false after printing why.
 */
bool run_output_check(const char *program);

/* Sets `path` to the logs that were written, if any, as a list to show. Returns false, after
 * printing why, if writing one failed. */
bool run_output_log(const struct report *report, pid_t pid, const char *program, char **path);

/* `log` is that list, or NULL. */
void run_output_summary(const struct report *report, const char *log);

/* Returns the exit status that --fail-above calls for: 0, 124 or 125. It prints its reason even
 * under --quiet. */
int run_output_gate(const struct report *report);

#endif
